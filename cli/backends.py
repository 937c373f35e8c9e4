"""A command's work is done in this process, or by a service. Both give the routes' JSON."""

import hashlib
import json
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote

import polars as pl

from .. import models
from ..models.display.frames import Json
from ..models.display.progress import progress_bar
from ..models.display.text import Html, Text
from ..models.errors import InputError
from .outcome import refuse_to_overwrite

_SOURCE_FILE = "source.json"  # Where a model's training data is, since its folder holds none of it.
_MODEL_FILES = {"model.onnx", "manifest.json", "replicates.npy", _SOURCE_FILE}
_DESKTOP_FILES = {".DS_Store", "Thumbs.db", "desktop.ini", ".directory"}  # A file manager leaves them in any folder.


class Local:
    def check(self, file: Path, spec: Path) -> Json:
        return models.check(file, spec).model_dump(mode="json")

    def fit(self, file: Path, spec: Path, name: str, replace: bool) -> str:
        folder = Path(name)
        content = file.read_bytes()
        refuse_to_overwrite(folder, replace)
        if folder.exists() and not _holds_only_a_model(folder):
            raise InputError("exists", f"{folder} holds more than a model, so it is not replaced.")
        folder.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder.parent) as scratch, progress_bar() as show:
            table = models.read_table(content)
            checked_spec = models.Spec.read(models.read_spec(spec))
            staged = Path(scratch, "model")
            models.fit(table, checked_spec, show, warn=False).save(staged)
            source = {"path": str(file.resolve()), "sha256": hashlib.sha256(content).hexdigest()}
            (staged / _SOURCE_FILE).write_text(json.dumps(source))
            if folder.exists():  # Windows refuses while a file is open, and the old model is then still whole.
                folder.rename(Path(scratch, "replaced"))
            staged.rename(folder)
        return name

    def compare(self, file: Path, spec: Path, options: Json) -> tuple[Json, Html]:
        with progress_bar() as show:
            comparison = models.compare(file, spec, show, **options)
        return comparison.model_dump(mode="json"), comparison.report()

    def describe(self, name: str) -> Json:
        return {"model": name} | self._load(name).manifest.model_dump(mode="json")

    def summary(self, name: str) -> Text:
        return self._load(name).summary()

    def predict(self, name: str, file: Path, options: Json) -> pl.DataFrame:
        return self._load(name).predict(file, **options).frame()

    def vot(self, name: str, file: Path | None, options: Json) -> Json:
        return self._load(name).vot(file, **options).model_dump(mode="json") | {"model": name}

    def report(self, name: str, file: Path | None, options: Json) -> Html:
        return self._load(name, file).report(Path(name).name, **options)

    def _load(self, name: str, training: Path | None = None) -> models.Model:
        if not Path(name, "manifest.json").is_file():
            detail = f"{name} is not a model's folder. For a service's model, give --server."
            raise InputError("model_not_found", detail)

        @cache
        def training_table() -> pl.DataFrame:
            return models.read_table(training or _training_data(Path(name)))

        return models.Model.from_files(lambda file: Path(name, file).read_bytes(), training_table)


def _holds_only_a_model(folder: Path) -> bool:
    if not folder.is_dir():
        return False
    # On a drive that cannot hold a file's attributes, macOS keeps them in a twin whose name starts with "._".
    names = {entry.name.removeprefix("._") for entry in folder.iterdir()}
    return names <= _MODEL_FILES | _DESKTOP_FILES


def _training_data(folder: Path) -> bytes:
    """Read the file that the model was fitted to, if it is still there and unchanged."""
    if not (folder / _SOURCE_FILE).exists():
        raise InputError("no_rows", "The model's training data is unknown. Name a table with --data.")
    source = json.loads((folder / _SOURCE_FILE).read_text())
    if Path(source["path"]).is_file():
        content = Path(source["path"]).read_bytes()
        if hashlib.sha256(content).hexdigest() == source["sha256"]:
            return content
    raise InputError("no_rows", f"{source['path']} has moved or changed since the fit. Name a table with --data.")


class Remote:
    def __init__(self, url: str | None) -> None:
        from ..client import Client

        self.client = Client(url)

    def check(self, file: Path, spec: Path) -> Json:
        return self.client.check(file, spec)

    def fit(self, file: Path, spec: Path, name: str, replace: bool) -> str:
        return self._run(file, spec=spec, name=name)["model"]

    def compare(self, file: Path, spec: Path, options: Json) -> tuple[Json, Html]:
        job = self._run(file, kind="compare", spec=spec, name="comparison", **options)
        report = self.client.connection.send("GET", f"/jobs/{quote(job['id'])}/report")
        return job["result"], Html(report.text)

    def describe(self, name: str) -> Json:
        return self.client.model(name).describe()

    def summary(self, name: str) -> Text:
        return self.client.model(name).summary()

    def predict(self, name: str, file: Path, options: Json) -> pl.DataFrame:
        return self.client.model(name).predict(file, **options)

    def vot(self, name: str, file: Path | None, options: Json) -> Json:
        return self.client.model(name).ask("vot", file, **options)

    def report(self, name: str, file: Path | None, options: Json) -> Html:
        if file:
            raise InputError("invalid_field", "A service's report is always on the training data. Drop --data.")
        return self.client.model(name).report(**options)

    def _run(self, file: Path, **request: Any) -> Json:
        job = self.client.submit(dataset=self.client.upload(file), **request)
        return self.client.wait(job["id"])


def backend(server: str | None) -> Local | Remote:
    return Remote(server) if server else Local()
