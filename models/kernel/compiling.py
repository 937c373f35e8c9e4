"""How Numba compiles the kernels, and keeps their code."""

import zlib
from collections.abc import Callable
from pathlib import Path

import numba

inlined = numba.njit(inline="always")


def cached(function: Callable) -> Callable:
    """Compile a function, and keep its code beside this file or else in the user's own folder for caches.

    Numba notices a change only to the function's own file. It files the code under the function's name, so that name
    gets a checksum of every file that the function may call into.
    """
    function.__qualname__ += f"_{_checksum():08x}"
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz", "arcp"}}
    try:
        return numba.njit(function, cache=True, **options)
    except RuntimeError:  # Neither folder can be written, so each process compiles for itself.
        return numba.njit(function, **options)


def _checksum() -> int:
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return zlib.crc32(b"".join(source.read_bytes() for source in sources))
