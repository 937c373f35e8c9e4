"""The science, usable on its own: `fit(frame, spec)` returns the same `Model` that the gateway serves."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .data.check import check
from .data.reading import read_table
from .errors import FitError, InputError, TastemixError
from .model import Model
from .spec.spec import Spec

if TYPE_CHECKING:
    from .estimation.fit import fit
    from .selection.fitting import compare, search

__all__ = [
    "FitError",
    "InputError",
    "Model",
    "Spec",
    "TastemixError",
    "check",
    "compare",
    "fit",
    "read_table",
    "search",
]

_NEED_TORCH = {"fit": ".estimation.fit", "compare": ".selection.fitting", "search": ".selection.fitting"}


def __getattr__(name: str) -> Any:
    if name not in _NEED_TORCH:
        raise AttributeError(name)
    return getattr(import_module(_NEED_TORCH[name], __name__), name)
