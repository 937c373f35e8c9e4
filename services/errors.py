"""Errors about what is stored."""

from ..models.errors import TastemixError


class NotFoundError(TastemixError):
    pass


class ConflictError(TastemixError):
    """The request is sound, but what is stored rules it out."""


class BusyError(TastemixError):
    """Too much work is waiting. The same request may succeed later."""


class UnavailableError(TastemixError):
    """A part of the service does not work."""


class StorageError(UnavailableError):
    """A file could not be read or written."""


class DiskFullError(StorageError):
    def __init__(self) -> None:
        super().__init__(
            "disk_full", "The service's disk is full, so nothing was stored. Free some space and try again."
        )
