"""Search and compare, and the child jobs that do their fits."""

from typing import Any

from ...models.analysis.focus import Focus
from ...models.selection.comparison import Scored, combine
from ...models.selection.fitting import assess, validation_loss
from ...models.selection.search import Trial
from ...models.spec.spec import Spec
from ..jobs.fan_out import children, delegate
from ..jobs.leases import Lease
from ..jobs.requests import CompareRequest, SearchRequest
from ..tables import Job
from ..wiring import Services
from .fit import fit_and_register
from .progress import reporter


def run_search(services: Services, lease: Lease, document: dict[str, Any]) -> None:
    request = SearchRequest.read(document)
    done = [
        Trial(options=child.request["options"], error=_failure(child), **child.result or {})
        for child in children(lease)
    ]
    if proposed := request.next_round(done):
        trials = [{"dataset": request.dataset, "options": options, "search": document} for options in proposed]
        delegate(lease, "trial", trials, request.trials + 1)
    else:
        trials = {"trials": [trial.model_dump(mode="json") for trial in done]}
        fit_and_register(services, lease, request, request.winner(done), trials, start=len(done) / (request.trials + 1))


def run_trial(services: Services, lease: Lease, document: dict[str, Any]) -> None:
    spec = SearchRequest.read(document["search"]).spec_for(document["options"])
    loss = validation_loss(services.datasets.table(document["dataset"]), spec, reporter(lease))
    with lease.succeeding() as (_, job):
        job.result = {"validation_loss": loss}


def run_compare(services: Services, lease: Lease, document: dict[str, Any]) -> None:
    request = CompareRequest.read(document)
    specs = request.specs()
    if not (ended := children(lease)):
        shared = {"dataset": request.dataset, "focus": request.model_dump(include=set(Focus.model_fields))}
        parts = [shared | {"spec": spec.model_dump(mode="json")} for spec in specs.values()]
        delegate(lease, "assessment", parts, len(parts))
        return
    by_label = dict(zip(specs, ended, strict=True))
    results = {label: Scored.model_validate(child.result) for label, child in by_label.items() if child.result}
    failures = {label: reason for label, child in by_label.items() if (reason := _failure(child))}
    comparison = combine(request, results, failures)
    with lease.succeeding() as (_, job):
        job.result = comparison.model_dump(mode="json")


def run_assessment(services: Services, lease: Lease, document: dict[str, Any]) -> None:
    table, spec = services.datasets.table(document["dataset"]), Spec.read(document["spec"])
    scored = assess(table, spec, Focus.read(document["focus"]), reporter(lease))
    with lease.succeeding() as (_, job):
        job.result = scored.model_dump(mode="json")


def _failure(child: Job) -> str | None:
    if child.status == "succeeded":
        return None
    return child.error["detail"] if child.error else "It was cancelled."
