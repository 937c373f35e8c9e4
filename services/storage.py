"""Files, through fsspec. Each path is written once, before any row points to it, and holds no user's text."""

import os
from contextlib import suppress

import fsspec
from fsspec.implementations.local import LocalFileSystem


class Files:
    def __init__(self, url: str) -> None:
        self._system, self._root = fsspec.url_to_fs(url)

    def put(self, path: str, content: bytes) -> None:
        self._system.makedirs(f"{self._root}/{path}".rpartition("/")[0], exist_ok=True)
        with self._system.open(f"{self._root}/{path}", "wb") as file:
            file.write(content)
            if isinstance(self._system, LocalFileSystem):  # a row must never outlive its file in a power cut
                file.flush()
                os.fsync(file.fileno())

    def get(self, path: str) -> bytes:
        return self._system.cat_file(f"{self._root}/{path}")

    def remove(self, *paths: str) -> None:
        for path in paths:
            with suppress(FileNotFoundError):
                self._system.rm_file(f"{self._root}/{path}")
