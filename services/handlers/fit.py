"""Fit or calibrate a model, and register it."""

from typing import Any

from ...models.estimation.fit import fit
from ...models.model import Model
from ...models.queries.calibration import CalibrateQuery
from ...models.spec.spec import Spec
from ..jobs.leases import Lease
from ..jobs.requests import CalibrateRequest, FitRequest, TrainingRequest
from ..tables import Job
from ..wiring import Services
from .progress import reporter


def run_fit(services: Services, lease: Lease, job: Job) -> None:
    request = FitRequest.read(job.request)
    fit_and_register(services, lease, request, request.spec, {})


def fit_and_register(
    services: Services, lease: Lease, request: TrainingRequest, spec: Spec, also: dict[str, Any], start: float = 0.0
) -> None:
    """`also` goes into the job's result."""
    model = fit(services.datasets.table(request.dataset), spec, reporter(lease, start), warn=False)
    manifest = model.manifest
    manifest.lineage.dataset = request.dataset
    summary = manifest.model_dump(mode="json", include={"metrics", "warnings"})
    _register(services, lease, request.name, model, {"converged": manifest.diagnostics.converged, **summary, **also})


def run_calibrate(services: Services, lease: Lease, job: Job) -> None:
    request, parent = CalibrateRequest.read(job.request), services.models.get(str(job.version))
    lease.report(0, "calibrating")
    options = request.model_dump(include=set(CalibrateQuery.model_fields))
    model = parent.model.calibrate(request.table(services.datasets), **options)
    calibration = model.manifest.calibration
    assert calibration
    calibration.dataset, model.manifest.lineage.parent = request.dataset, parent.ref
    result = calibration.model_dump(mode="json", exclude={"replicate_offsets"}) | {"parent": parent.ref}
    result |= model.manifest.model_dump(mode="json", include={"warnings"})
    _register(services, lease, request.name or parent.ref.partition(":")[0], model, result)


def _register(services: Services, lease: Lease, name: str, model: Model, result: dict[str, Any]) -> None:
    model.manifest.lineage.job = lease.job
    with services.orphans.draft(lease.folder, lease.job):
        services.registry.store(lease.folder, model)
        with lease.succeeding() as (session, job):
            job.model, job.result = services.registry.register(session, name, lease.folder, model.manifest), result
