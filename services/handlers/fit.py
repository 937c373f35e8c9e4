"""Fit a model and register it."""

import time
from typing import Any

from ...models.estimation.fit import fit
from ...models.estimation.outcome import Listener
from ..jobs.leases import Lease, LeaseLostError
from ..jobs.requests import FitRequest
from ..wiring import Services

_REPORT_SECONDS = 0.2


def run_fit(services: Services, lease: Lease, document: dict[str, Any]) -> None:
    request = FitRequest.read(document)
    model = fit(services.datasets.table(request.dataset), request.spec, _reporter(lease))
    manifest = model.manifest
    manifest.lineage.dataset, manifest.lineage.job = request.dataset, lease.job
    services.registry.store(lease.folder, model)
    summary = manifest.model_dump(mode="json", include={"metrics", "warnings"})
    try:
        with lease.succeeding() as (session, job):
            job.model = services.registry.register(session, request.name, lease.folder, manifest)
            job.result = {"converged": manifest.diagnostics.converged, **summary}
    except LeaseLostError:
        services.registry.discard(lease.folder)
        raise


def _reporter(lease: Lease) -> Listener:
    due = 0.0

    def report(progress: float, stage: str) -> None:
        nonlocal due
        if time.monotonic() >= due:
            if not lease.report(progress, stage):
                raise LeaseLostError
            due = time.monotonic() + _REPORT_SECONDS

    return report
