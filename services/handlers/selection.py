"""Search and compare, and the child jobs that do their fits."""

from ...models.queries.parts.focus import Focus
from ...models.selection.comparison import Scored, combine
from ...models.selection.fitting import assess, validation_loss
from ...models.selection.search import Trial
from ...models.spec.spec import Spec
from ..jobs.fan_out import children, delegate, parent_of
from ..jobs.leases import Lease
from ..jobs.requests import CompareRequest, SearchRequest
from ..tables import Job
from ..wiring import Services
from .fit import fit_and_register
from .progress import reporter


def run_search(services: Services, lease: Lease, job: Job) -> None:
    request = SearchRequest.read(job.request)
    done = [
        Trial(options=child.request["options"], error=_failure(child), **child.result or {})
        for child in children(lease)
    ]
    if proposed := request.next_round(done):
        stage = f"fitting {len(done) + len(proposed)} of {request.trials} trials"
        delegate(lease, "trial", [{"options": options} for options in proposed], request.trials + 1, stage)
    else:
        trials = {"trials": [trial.model_dump(mode="json") for trial in done]}
        fit_and_register(services, lease, request, request.winner(done), trials, start=len(done) / (request.trials + 1))


def run_trial(services: Services, lease: Lease, job: Job) -> None:
    spec = SearchRequest.read(parent_of(lease, job).request).spec_for(job.request["options"])
    loss = validation_loss(services.datasets.table(str(job.dataset)), spec, reporter(lease))
    with lease.succeeding() as (_, row):
        row.result = {"validation_loss": loss}


def run_compare(services: Services, lease: Lease, job: Job) -> None:
    request = CompareRequest.read(job.request)
    specs = request.specs()
    if not (ended := children(lease)):
        shared = {"focus": request.model_dump(include=set(Focus.model_fields))}
        parts = [shared | {"spec": spec.model_dump(mode="json")} for spec in specs.values()]
        delegate(lease, "assessment", parts, len(parts), f"fitting {len(parts)} models")
        return
    by_label = dict(zip(specs, ended, strict=True))
    results = {label: Scored.model_validate(child.result) for label, child in by_label.items() if child.result}
    failures = {label: reason for label, child in by_label.items() if (reason := _failure(child))}
    comparison = combine(request, results, failures)
    with lease.succeeding() as (_, row):
        row.result = comparison.model_dump(mode="json")


def run_assessment(services: Services, lease: Lease, job: Job) -> None:
    table, spec = services.datasets.table(str(job.dataset)), Spec.read(job.request["spec"])
    scored = assess(table, spec, Focus.read(job.request["focus"]), reporter(lease))
    with lease.succeeding() as (_, row):
        row.result = scored.model_dump(mode="json")


def _failure(child: Job) -> str | None:
    if child.status == "succeeded":
        return None
    return child.error["detail"] if child.error else "It was cancelled."
