"""Repeat work in the background."""

import logging
import threading
from collections.abc import Callable

logger = logging.getLogger(__name__)


def repeat(work: Callable[[], None], seconds: float, stopping: threading.Event) -> None:
    """Work at once, and again until `stopping` is set, in a thread of its own. Of a run of failures, one is logged."""

    def loop() -> None:
        failing = False
        while not stopping.is_set():
            try:
                work()
                failing = False
            except Exception as error:
                if not failing:
                    logger.warning("%s failed, and will be tried again: %s", work.__qualname__, error)
                failing = True
            stopping.wait(seconds)

    threading.Thread(target=loop, daemon=True).start()
