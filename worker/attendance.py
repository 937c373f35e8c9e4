"""What a worker tells the database each second: that it is alive, and whether it can run jobs."""

from contextlib import suppress
from uuid import uuid4

from ..services.database import DatabaseDown
from ..services.jobs.sweep import sweep
from ..services.wiring import Services

ATTEND_SECONDS = 1


class Attendance:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._worker = uuid4().hex
        self._present = False

    def attend(self, queues: list[str], fault: str | None) -> None:
        """Report for these queues, and sweep. With a fault, fail their jobs unless another worker can take them."""
        services = self._services
        settings = services.settings
        self._present = True
        services.queues.attend(self._worker, queues, settings.lease_seconds, fault)
        if fault:
            services.queues.fail_stranded(queues, fault)
        elif settings.heartbeat_file:
            settings.heartbeat_file.touch()
        sweep(services.database, services.queues.wake, settings.max_attempts)

    def close(self) -> None:
        """Withdraw what was reported."""
        if self._present:
            self._present = False
            with suppress(*DatabaseDown):
                self._services.queues.attend(self._worker, [], seconds=0)
