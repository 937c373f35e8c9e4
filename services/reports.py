"""Make the HTML reports of versions and of jobs."""

from ..models.queries.parts.focus import Focus
from ..models.selection.comparison import Comparison
from .errors import ConflictError
from .wiring import Services


def version_report(services: Services, ref: str, focus: Focus) -> str:
    served = services.models.get(ref)
    return served.model.report(title=served.ref, **dict(focus))


def job_report(services: Services, key: str, focus: Focus) -> str:
    """Return a comparison's own report, or that of the version that the job registered."""
    job = services.jobs.succeeded(key)
    if job.model:
        return version_report(services, job.model, focus)
    if job.kind != "compare":
        raise ConflictError("no_report", "Only a comparison, or a job that registered a version, has a report.")
    return Comparison.model_validate(job.result).report(title=f"Comparison: {job.name}")
