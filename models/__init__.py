"""The science, usable on its own: `fit(frame, spec)` returns the same `Model` that the gateway serves."""

from typing import TYPE_CHECKING, Any

from .data.reading import read_table
from .errors import FitError, InputError, TastemixError
from .model import Model
from .spec.spec import Spec

if TYPE_CHECKING:
    from .estimation.fit import fit

__all__ = ["FitError", "InputError", "Model", "Spec", "TastemixError", "fit", "read_table"]


def __getattr__(name: str) -> Any:
    if name != "fit":
        raise AttributeError(name)
    from .estimation.fit import fit  # only fitting needs torch

    return fit
