"""The registry holds immutable model versions, and the aliases that point to them."""

import json
import re
from collections.abc import Callable
from datetime import datetime
from typing import Any

from pydantic import BaseModel
from sqlalchemy import delete, func, select, update
from sqlalchemy.orm import Session

from ..models.errors import InputError, some
from ..models.model import MANIFEST_FILE, Model
from ..models.stored.manifest import Manifest
from .database import Database, Page
from .errors import ConflictError, NotFoundError
from .orphans import Orphans
from .storage import Files
from .tables import UNFINISHED, Alias, Job, ModelName, Version

_NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}"
NAME_PATTERN = f"^{_NAME}$"
REF_PATTERN = rf"^({_NAME})(?::([0-9]{{1,9}})|@({_NAME}))?$"
DEFAULT = "default"
LATEST = "latest"
_MOST_SUGGESTED_VERSIONS = 5


class VersionView(BaseModel):
    model: str
    name: str
    version: int
    aliases: list[str]
    family: str
    created_at: datetime

    @classmethod
    def of(cls, version: Version) -> VersionView:
        aliases = [alias.alias for alias in version.aliases]
        fields = {"name": version.name, "family": version.family, "created_at": version.created_at}
        return cls.model_validate(fields | {"model": version.ref, "version": version.number, "aliases": aliases})


class VersionDetail(Manifest, VersionView):
    pass


class Registry:
    def __init__(self, database: Database, files: Files, orphans: Orphans) -> None:
        self._database = database
        self._files = files
        self._orphans = orphans

    def revision(self) -> int:
        """Return a number that changes whenever any ref may have changed its meaning."""
        with self._database.read() as session:
            return session.scalar(select(func.sum(ModelName.revision))) or 0

    def resolve(self, ref: str) -> Version:
        with self._database.read() as session:
            return find(session, ref)

    def page(self, offset: int, limit: int, name: str | None) -> Page[VersionView]:
        query = select(Version).order_by(Version.name, Version.number.desc())
        if name:
            query = query.where(Version.name == name)
        return self._database.page(query, offset, limit, VersionView.of)

    def describe(self, ref: str) -> VersionDetail:
        version = self.resolve(ref)
        return VersionDetail.model_construct(**dict(VersionView.of(version)), **dict(self.manifest(version)))

    def manifest(self, version: Version) -> Manifest:
        return Manifest.read(json.loads(self._files.get(f"{version.folder}/{MANIFEST_FILE}")))

    def load(self, version: Version, training_table: Callable[[], Any]) -> Model:
        return Model.from_files(lambda name: self._files.get(f"{version.folder}/{name}"), training_table)

    def store(self, folder: str, model: Model) -> None:
        for name, content in model.files().items():
            self._files.put(f"{folder}/{name}", content)

    def register(self, session: Session, name: str, folder: str, manifest: Manifest) -> str:
        """Add a stored model as the name's next version, in the caller's transaction."""
        counter = self._database.insert(ModelName).values(name=name, last_version=1)
        counter = counter.on_conflict_do_update(
            index_elements=[ModelName.name],
            set_={"last_version": ModelName.last_version + 1, "revision": ModelName.revision + 1},
        )
        number = session.scalars(counter.returning(ModelName.last_version)).one()
        is_first = session.scalar(select(func.count()).where(Version.name == name)) == 0
        version = Version(
            name=name,
            number=number,
            family=manifest.spec.model.family,
            dataset=manifest.lineage.dataset,
            job=manifest.lineage.job,
            folder=folder,
        )
        session.add(version)
        session.flush()
        self._orphans.adopt(session, folder)
        if is_first:
            session.add(Alias(name=name, alias=DEFAULT, number=number))
        return version.ref

    def delete(self, ref: str) -> None:
        with self._database.write() as session:
            version = find(session, ref, lock=True)
            if aliases := [alias.alias for alias in version.aliases]:
                raise ConflictError(
                    "in_use",
                    f"{version.ref} has the alias {some(aliases)}. Move it, or remove it with "
                    f"DELETE /models/{version.name}/aliases/{aliases[0]}.",
                )
            unfinished = select(Job.id).where(Job.version == version.ref, Job.status.in_(UNFINISHED))
            if jobs := session.scalars(unfinished).all():
                detail = f"{version.ref} is needed by job {some(jobs)}. Wait for it, or cancel it."
                raise ConflictError("in_use", detail)
            session.delete(version)
            self._orphans.abandon(session, version.folder)
        self._orphans.remove(version.folder)

    def set_alias(self, name: str, alias: str, number: int) -> VersionView:
        if alias == LATEST:
            raise InputError("reserved_alias", f"'{LATEST}' always means the newest version. Choose another alias.")
        with self._database.write() as session:
            version = find(session, f"{name}:{number}", lock=True)
            pointer = self._database.insert(Alias).values(name=name, alias=alias, number=number)
            session.execute(pointer.on_conflict_do_update(index_elements=["name", "alias"], set_={"number": number}))
            session.refresh(version)
            return VersionView.of(version)

    def delete_alias(self, name: str, alias: str) -> None:
        with self._database.write() as session:
            _revise(session, name)
            if not session.scalar(delete(Alias).filter_by(name=name, alias=alias).returning(Alias.alias)):
                raise NotFoundError("alias_not_found", f"The model '{name}' has no alias '{alias}'.")


def _revise(session: Session, name: str) -> None:
    """Lock the name, and tell the caches to look again."""
    session.execute(update(ModelName).where(ModelName.name == name).values(revision=ModelName.revision + 1))


def find(session: Session, ref: str, lock: bool = False) -> Version:
    parts = re.fullmatch(REF_PATTERN, ref)
    if parts is None:
        raise InputError("invalid_field", f"model: '{ref[:120]}' is not name, name:3, name@alias or name@latest.")
    name, number, alias = parts.groups()
    alias = alias or DEFAULT
    if lock:
        _revise(session, name)
    query = select(Version).where(Version.name == name).order_by(Version.number.desc())
    if number:
        wanted = query.where(Version.number == int(number))
    elif alias == LATEST:
        wanted = query
    else:
        wanted = query.join(Version.aliases).where(Alias.alias == alias)
    if version := session.scalar(wanted.limit(1)):
        return version

    others = [version.ref for version in session.scalars(query.limit(_MOST_SUGGESTED_VERSIONS))]
    if not others:
        raise NotFoundError("model_not_found", f"There is no model '{name}'. GET /models lists them.")
    missing = f"version {number}" if number else f"alias '{alias}'"
    raise NotFoundError("model_not_found", f"'{name}' has no {missing}. Its newest versions are {some(others)}.")
