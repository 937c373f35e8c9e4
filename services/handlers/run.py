"""Run a claimed job to its end, and give a failure its reason."""

import logging
import re

import torch

from ...models.errors import Problem, TastemixError
from ..database import DatabaseDown
from ..jobs.leases import Lease, LeaseLostError
from ..wiring import Services
from .batch import run_batch, run_part
from .fit import run_calibrate, run_fit
from .selection import run_assessment, run_compare, run_search, run_trial

_HANDLERS = {
    "fit": run_fit,
    "calibrate": run_calibrate,
    "batch": run_batch,
    "part": run_part,
    "search": run_search,
    "trial": run_trial,
    "compare": run_compare,
    "assessment": run_assessment,
}
# Only some of CUDA's faults are an `AcceleratorError`. Those of cuBLAS and of Triton are plain runtime errors.
_CUDA_FAULT = re.compile(r"CUDA (driver )?error|CUBLAS_STATUS|Triton Error \[CUDA\]")

logger = logging.getLogger(__name__)


def run_job(services: Services, lease: Lease) -> None:
    """Raise only what must end the process: a fault of the database, or one of CUDA."""
    try:
        with lease.holding() as (_, job):
            handler = _HANDLERS[job.kind]
        handler(services, lease, job)
    except LeaseLostError:
        logger.info("Job %s was cancelled or taken over.", lease.job)
    except TastemixError as error:
        lease.fail(error.code, error.detail)
    except DatabaseDown:
        raise  # The fault is the database's, so the job will be tried again.
    except Exception as error:
        logger.exception("Job %s failed.", lease.job)
        # Torch's CPU allocator raises a plain runtime error, in other words on each platform.
        if isinstance(error, MemoryError | torch.OutOfMemoryError) or "DefaultCPUAllocator" in str(error):
            lease.fail("out_of_memory", "The worker ran out of memory. Use fewer rows, terms or draws.")
        elif isinstance(error, torch.AcceleratorError) or _CUDA_FAULT.search(str(error)):
            detail = "The GPU had a fault. The worker's log has details. To do without it, set estimation.device: cpu."
            lease.give_up(services.settings.max_attempts, Problem("gpu_fault", detail))
            raise  # After a fault, every later CUDA call in this process would fail too.
        else:
            lease.fail("internal_error", f"A fault in tastemix ({type(error).__name__}). The worker's log has details.")
