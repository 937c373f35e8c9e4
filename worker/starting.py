"""Start a child process, again and again until it is ready, and know when it cannot be."""

import logging
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from ..services.settings import Settings
from .processes import Child, ChildEndedError, Message

_FAILURES_FOR_A_FAULT = 3  # One or two in a row may be bad luck.
_FIRST_PAUSE_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 30
_POLL_SECONDS = 0.2

logger = logging.getLogger(__name__)


class StartError(Exception):
    """The message says why the process is not ready."""


class StartTimeoutError(StartError):
    pass


class Started(NamedTuple):
    child: Child
    greeting: Message  # The child's first message, which says that it is ready.


class BackOff:
    """Each pause is twice as long as the one before, up to a limit. It ends early once `stopping` is set."""

    def __init__(self, stopping: threading.Event) -> None:
        self._stopping = stopping
        self._seconds = _FIRST_PAUSE_SECONDS

    def pause(self) -> None:
        self._stopping.wait(self._seconds)
        self._seconds = min(2 * self._seconds, _LONGEST_PAUSE_SECONDS)

    def reset(self) -> None:
        self._seconds = _FIRST_PAUSE_SECONDS


class Starter:
    """`fault` says why the process keeps failing to start. `check` may refuse a greeting with a `StartError`."""

    def __init__(
        self,
        title: str,
        module: str,
        settings: Settings,
        stopping: threading.Event,
        check: Callable[[Message], None] = lambda greeting: None,
    ) -> None:
        self._title = title
        self._module = module
        self._settings = settings
        self._stopping = stopping
        self._check = check
        self.fault: str | None = None

    def start(self) -> Started | None:
        """Return a process that is ready, or None once `stopping` is set."""
        failures = 0
        back_off = BackOff(self._stopping)
        while not self._stopping.is_set():
            try:
                started = self._try_once()
            except Exception as error:  # One that escaped would end this thread unseen, and leave others waiting.
                if self._stopping.is_set():
                    break
                detail = f"{self._title} could not start. {error}"
                logger.error(detail)
                failures += 1
                if failures >= _FAILURES_FOR_A_FAULT or isinstance(error, StartTimeoutError):
                    self.fault = detail
                back_off.pause()
            else:
                self.fault = None
                return started
        return None

    def _try_once(self) -> Started:
        child = Child(self._module, self._settings)
        try:
            greeting = self._greeting(child)
            self._check(greeting)
        except Exception:
            child.stop()
            raise
        return Started(child, greeting)

    def _greeting(self, child: Child) -> Message:
        seconds = self._settings.start_seconds
        deadline = time.monotonic() + seconds
        failure = None
        while time.monotonic() < deadline and not self._stopping.is_set():
            try:
                message = child.receive(_POLL_SECONDS)
            except ChildEndedError:
                child.stop(seconds=1)
                raise StartError(failure or f"It ended with exit code {child.exit_code}.") from None
            if message is None:
                continue
            if "failure" not in message:
                return message
            failure = message["failure"]  # The child ends once it has logged the traceback.
        raise StartTimeoutError(failure or f"It was not ready after {seconds:g} seconds (TASTEMIX_START_SECONDS).")
