"""Write a fit's progress to its job, and stop the fit once the job is no longer this attempt's."""

import time

from ...models.display.progress import Listener
from ..jobs.leases import Lease, LeaseLostError

_REPORT_SECONDS = 0.2


def reporter(lease: Lease, start: float = 0.0) -> Listener:
    """The fit takes the job's progress from `start` to 1."""
    due, shown = 0.0, ""

    def report(share: float, stage: str) -> None:
        nonlocal due, shown
        if time.monotonic() >= due or stage != shown:
            if not lease.report(start + (1 - start) * share, stage):
                raise LeaseLostError
            due, shown = time.monotonic() + _REPORT_SECONDS, stage

    return report
