"""Keep API keys. Each is 256 random bits, so a plain hash of it is safe to store."""

import hashlib
import secrets
from typing import Literal

from sqlalchemy import select, update

from ..models.errors import InputError
from .database import Database, Now
from .tables import Key

Scope = Literal["query", "full"]


def _hash(secret: bytes) -> str:
    return hashlib.sha256(secret).hexdigest()


class Keys:
    def __init__(self, database: Database, required: bool) -> None:
        self._database = database
        self.required = required  # Once true, it stays true.
        self._scopes: dict[str, str] = {}

    def create(self, name: str, scope: Scope) -> str:
        """Return a new key, which cannot be shown again."""
        secret = f"tmx_{secrets.token_urlsafe(32)}"
        with self._database.write() as session:
            if session.scalar(select(Key).where(Key.name == name, Key.revoked_at.is_(None))):
                raise InputError("key_exists", f"A key is already called '{name}'. Revoke it, or take another name.")
            session.add(Key(hash=_hash(secret.encode()), name=name, scope=scope))
        return secret

    def revoke(self, name: str) -> None:
        live = update(Key).where(Key.name == name, Key.revoked_at.is_(None))
        with self._database.write() as session:
            revoked = session.scalars(live.values(revoked_at=Now()).returning(Key.name)).all()
            if not revoked:
                raise InputError("key_not_found", f"No key that works is called '{name}'.")

    def all(self) -> list[Key]:
        with self._database.read() as session:
            return list(session.scalars(select(Key).order_by(Key.created_at)))

    def refresh(self) -> None:
        keys = self.all()
        self._scopes = {key.hash: key.scope for key in keys if key.revoked_at is None}
        if keys:
            self.required = True

    def scope_of(self, secret: bytes) -> str | None:
        """Return a key's scope as of the last refresh, which needs no database."""
        return self._scopes.get(_hash(secret))
