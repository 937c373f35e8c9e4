"""Fit a model and register it."""

from typing import Any

from ...models.estimation.fit import fit
from ...models.spec.spec import Spec
from ..jobs.leases import Lease, LeaseLostError
from ..jobs.requests import FitRequest, JobRequest
from ..wiring import Services
from .progress import reporter


def run_fit(services: Services, lease: Lease, document: dict[str, Any]) -> None:
    request = FitRequest.read(document)
    fit_and_register(services, lease, request, request.spec, {})


def fit_and_register(
    services: Services, lease: Lease, request: JobRequest, spec: Spec, also: dict[str, Any], start: float = 0.0
) -> None:
    """`also` goes into the job's result."""
    model = fit(services.datasets.table(request.dataset), spec, reporter(lease, start))
    manifest = model.manifest
    manifest.lineage.dataset, manifest.lineage.job = request.dataset, lease.job
    services.registry.store(lease.folder, model)
    summary = manifest.model_dump(mode="json", include={"metrics", "warnings"})
    try:
        with lease.succeeding() as (session, job):
            job.model = services.registry.register(session, request.name, lease.folder, manifest)
            job.result = {"converged": manifest.diagnostics.converged, **summary, **also}
    except LeaseLostError:
        services.registry.discard(lease.folder)
        raise
