"""Errors about what is stored."""

from ..models.errors import TastemixError


class NotFoundError(TastemixError):
    pass


class ConflictError(TastemixError):
    """The request is sound, but what is stored rules it out."""
