"""Fit or calibrate a model, and register it."""

from typing import Any

from ...models.estimation.fit import fit
from ...models.model import Model
from ...models.queries.calibration import CalibrateQuery
from ...models.spec.spec import Spec
from ...models.stored.manifest import Manifest
from ..jobs.leases import Lease
from ..jobs.requests import CalibrateRequest, FitRequest, TrainingRequest
from ..tables import Job
from ..wiring import Services
from .progress import reporter


def run_fit(services: Services, lease: Lease, job: Job) -> None:
    request = FitRequest.read(job.request)
    fit_and_register(services, lease, request, request.spec, also={})


def fit_and_register(
    services: Services, lease: Lease, request: TrainingRequest, spec: Spec, also: dict[str, Any], start: float = 0.0
) -> None:
    """Fit the spec, and register it. `also` goes into the job's result, and its progress runs on from `start`."""
    model = fit(services.datasets.table(request.dataset), spec, reporter(lease, start), warn=False)
    manifest = _with_lineage(model.manifest, dataset=request.dataset, job=lease.job)
    summary = manifest.model_dump(mode="json", include={"metrics", "warnings"})
    result = {"converged": manifest.diagnostics.converged, **summary, **also}
    _register(services, lease, request.name, model.with_manifest(manifest), result)


def run_calibrate(services: Services, lease: Lease, job: Job) -> None:
    request = CalibrateRequest.read(job.request)
    parent = services.models.get(str(job.version))
    lease.report(0, "calibrating")
    options = request.model_dump(include=set(CalibrateQuery.model_fields))
    model = parent.model.calibrate(request.table(services.datasets), **options)

    assert model.manifest.calibration
    calibration = model.manifest.calibration.model_copy(update={"dataset": request.dataset})
    manifest = model.manifest.model_copy(update={"calibration": calibration})
    manifest = _with_lineage(manifest, parent=parent.ref, job=lease.job)
    result = {
        **calibration.model_dump(mode="json", exclude={"replicate_offsets"}),
        "parent": parent.ref,
        **manifest.model_dump(mode="json", include={"warnings"}),
    }
    parent_name, _, _ = parent.ref.partition(":")
    _register(services, lease, request.name or parent_name, model.with_manifest(manifest), result)


def _with_lineage(manifest: Manifest, **fields: str) -> Manifest:
    """Return a copy of the manifest whose lineage has these fields, which only the service knows."""
    lineage = manifest.lineage.model_copy(update=fields)
    return manifest.model_copy(update={"lineage": lineage})


def _register(services: Services, lease: Lease, name: str, model: Model, result: dict[str, Any]) -> None:
    """Store the files, and then add the version and finish the job in one transaction. A failure leaves neither."""
    with services.orphans.draft(lease.folder, lease.job):
        services.registry.store(lease.folder, model)
        with lease.succeeding() as (session, job):
            job.model = services.registry.register(session, name, lease.folder, model.manifest)
            job.result = result
