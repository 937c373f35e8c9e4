"""A Python client for a running service. It takes and gives pandas or polars frames."""

from ..models.errors import TastemixError, TastemixWarning
from .client import Client
from .connection import ServiceError
from .model import RemoteModel

__all__ = ["Client", "RemoteModel", "ServiceError", "TastemixError", "TastemixWarning"]
