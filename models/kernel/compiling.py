"""How Numba compiles the kernels, and keeps their code."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz", "arcp"}}

inlined = numba.njit(inline="always")

# A step is compiled apart, which is quicker than inlining a long kernel whole. Only compiled code can call it, and it
# may make no array, since it counts no references.
_STEP_OPTIONS: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
step = numba.njit(**_OPTIONS, **_STEP_OPTIONS)


def cached(function: Callable) -> Callable:
    """Compile a function, and keep its code beside this file or else in the user's own folder for caches.

    Numba notices a change only to the function's own file. It files the code under the function's name, so that name
    gets a checksum of every file that the function may call into.
    """
    function.__qualname__ += f"_{_checksum():08x}"
    try:
        return numba.njit(function, cache=True, **_OPTIONS)
    except RuntimeError:  # Neither folder can be written, so each process compiles for itself.
        return numba.njit(function, **_OPTIONS)


def _checksum() -> int:
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return zlib.crc32(b"".join(source.read_bytes() for source in sources))
