"""Run requests that compute in threads. Heavy ones queue in a lane of their own, so they never hold up light ones."""

from collections.abc import Callable

from anyio import CapacityLimiter, to_thread

from ..services.errors import BusyError

HEAVY = 50_000  # A request is heavy from this many rows, counted once for each replicate.
_LIGHT_THREADS = 8
_MOST_HEAVY_WAITING = 32
_BYTES_PER_ROW = 50


def rows_in(file_bytes: int) -> int:
    return file_bytes // _BYTES_PER_ROW


class Lanes:
    def __init__(self, heavy_threads: int) -> None:
        self._light = CapacityLimiter(_LIGHT_THREADS)
        self._heavy = CapacityLimiter(heavy_threads)
        self._most_heavy = heavy_threads + _MOST_HEAVY_WAITING
        self._heavy_now = 0

    async def run[T](self, rows: int, work: Callable[[], T]) -> T:
        if rows < HEAVY:
            return await to_thread.run_sync(work, limiter=self._light)
        if self._heavy_now >= self._most_heavy:
            raise BusyError("busy", "Too many heavy requests are waiting. Try again soon, or submit a batch job.")
        self._heavy_now += 1
        try:
            return await to_thread.run_sync(work, limiter=self._heavy)
        finally:
            self._heavy_now -= 1
