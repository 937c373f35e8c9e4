"""Write a fit's progress to its job, and stop the fit once the job is no longer this attempt's."""

import time

from ...models.display.progress import Listener
from ..jobs.leases import Lease, LeaseLostError

_REPORT_SECONDS = 0.2


def reporter(lease: Lease, start: float = 0.0) -> Listener:
    """The fit takes the job's progress from `start` to 1."""
    next_due = 0.0
    last_stage = ""

    def report(share: float, stage: str) -> None:
        nonlocal next_due, last_stage
        if time.monotonic() < next_due and stage == last_stage:
            return
        is_held = lease.report(start + (1 - start) * share, stage)
        if not is_held:
            raise LeaseLostError
        next_due = time.monotonic() + _REPORT_SECONDS
        last_stage = stage

    return report
