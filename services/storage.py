"""Keep files through fsspec. Each path is written once, before any row points to it, and holds no user's text."""

import errno
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from .errors import DiskFullError, StorageError

FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_S3_LIBRARIES = ("botocore", "aiobotocore", "aiohttp")  # Their errors pass through s3fs.
_BLOCK_BYTES = 8 * 2**20

logger = logging.getLogger(__name__)


@contextmanager
def storage_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not (isinstance(error, OSError) or type(error).__module__.startswith(_S3_LIBRARIES)):
            raise
        logger.error("The file store failed: %r", error)
        if getattr(error, "errno", None) in FULL:
            raise DiskFullError from error
        detail = f"The service could not read or write a file ({type(error).__name__}). Its log has details."
        raise StorageError("storage_error", detail) from error


class Files:
    def __init__(self, url: str) -> None:
        self._system, self._root = fsspec.url_to_fs(url, use_listings_cache=False)
        self._local = isinstance(self._system, LocalFileSystem)

    @contextmanager
    def writing(self, path: str) -> Iterator[Any]:
        with storage_errors():
            if self._local:
                self._system.makedirs(f"{self._root}/{path}".rpartition("/")[0], exist_ok=True)
            with self._system.open(f"{self._root}/{path}", "wb", block_size=_BLOCK_BYTES) as file:
                yield file
                if self._local:  # A row must never outlive its file in a power cut.
                    file.flush()
                    os.fsync(file.fileno())

    @contextmanager
    def reading(self, path: str) -> Iterator[Any]:
        with storage_errors(), self._system.open(f"{self._root}/{path}", "rb", cache_type="none") as file:
            yield file

    def put(self, path: str, content: bytes) -> None:
        with self.writing(path) as file:
            file.write(content)

    def get(self, path: str) -> bytes:
        with storage_errors():
            return self._system.cat_file(f"{self._root}/{path}")

    def size(self, path: str) -> int:
        with storage_errors():
            return self._system.size(f"{self._root}/{path}")

    def blocks(self, path: str) -> Iterator[bytes]:
        with self.reading(path) as file:
            while block := file.read(_BLOCK_BYTES):
                yield block

    def remove(self, path: str) -> None:
        """Remove a file, or a folder with all that it holds."""
        with storage_errors(), suppress(FileNotFoundError):
            self._system.rm(f"{self._root}/{path}", recursive=True)
