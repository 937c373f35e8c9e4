"""Seconds and memory."""

import re
import statistics
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from ..common import timed

_ENOUGH_SECONDS = 5


def typical[T](work: Callable[[], T], repeats: int = 3) -> tuple[T, float]:
    """The median seconds of a few runs, or of one if it is long."""
    runs = [timed(work)]
    while len(runs) < repeats and runs[0][1] < _ENOUGH_SECONDS:
        runs.append(timed(work))
    return runs[0][0], statistics.median(seconds for _, seconds in runs)


def peak_megabytes(pid: int | str = "self") -> float:
    """The most that a Linux process has held."""
    return int(re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def _with_peak[T](work: Callable[..., T], *arguments: Any) -> tuple[T, float]:
    return work(*arguments), peak_megabytes()


def alone[T](work: Callable[..., T], *arguments: Any) -> tuple[T, float]:
    """The result of a call in a fresh process, and that whole process's peak memory."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(_with_peak, work, *arguments).result()
