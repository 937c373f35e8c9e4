"""Run a claimed job to its end, and give a failure its reason."""

import logging

import torch
from sqlalchemy.exc import OperationalError

from ...models.errors import TastemixError
from ..jobs.leases import Lease, LeaseLostError
from ..wiring import Services
from .fit import run_fit
from .selection import run_assessment, run_compare, run_search, run_trial

_HANDLERS = {
    "fit": run_fit,
    "search": run_search,
    "trial": run_trial,
    "compare": run_compare,
    "assessment": run_assessment,
}

logger = logging.getLogger(__name__)


def run_job(services: Services, lease: Lease) -> None:
    try:
        with lease.holding() as (_, job):
            kind, request = job.kind, job.request
        _HANDLERS[kind](services, lease, request)
    except LeaseLostError:
        logger.info("Job %s was cancelled or taken over.", lease.job)
    except TastemixError as error:
        lease.fail(error.code, error.detail)
    except OperationalError:
        raise  # the database's fault, not the job's: it will be tried again
    except (MemoryError, torch.OutOfMemoryError):
        lease.fail("out_of_memory", "The worker ran out of memory. Use fewer rows, terms or draws.")
    except OSError as error:
        logger.exception("Job %s could not use its files.", lease.job)
        lease.fail("storage_error", f"The worker could not read or write a file: {error.strerror}.")
    except Exception as error:
        logger.exception("Job %s failed.", lease.job)
        lease.fail("internal_error", f"A fault in tastemix ({type(error).__name__}). The worker's log has details.")
