"""The science, usable on its own: `fit(frame, spec)` returns the same `Model` that the gateway serves."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import FitError, InputError, TastemixError, TastemixWarning

if TYPE_CHECKING:
    from .drafting.draft import draft
    from .estimation.fit import fit
    from .files.reading import read_table
    from .model import Model
    from .selection.fitting import compare, search
    from .spec.files import read_spec
    from .spec.spec import Spec
    from .training.check import check

__all__ = [
    "FitError",
    "InputError",
    "Model",
    "Spec",
    "TastemixError",
    "TastemixWarning",
    "check",
    "compare",
    "draft",
    "fit",
    "read_spec",
    "read_table",
    "search",
]

# ONNX Runtime reads this as it loads. Without it, it stores an id for the machine and reports to its makers.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# Torch's OpenMP reads this as it loads. Its idle threads would else spin for milliseconds on the kernel's cores.
os.environ.setdefault("GOMP_SPINCOUNT", "2000")

# Each loads on first use, so that the gateway needs no torch and the client no ONNX Runtime.
_MODULES = {
    "Model": ".model",
    "Spec": ".spec.spec",
    "check": ".training.check",
    "compare": ".selection.fitting",
    "draft": ".drafting.draft",
    "fit": ".estimation.fit",
    "read_spec": ".spec.files",
    "read_table": ".files.reading",
    "search": ".selection.fitting",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(name)
    module = import_module(_MODULES[name], package=__name__)
    return getattr(module, name)
