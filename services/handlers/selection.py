"""Run searches and comparisons, and the child jobs that do their fits."""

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
    done = [_trial(child) for child in children(lease)]
    all_fits = request.trials + 1  # The winner is fitted once more.
    proposed = request.next_round(done)
    if proposed:
        stage = f"fitting {len(done) + len(proposed)} of {request.trials} trials"
        requests = [{"options": options} for options in proposed]
        delegate(lease, "trial", requests, parts=all_fits, stage=stage)
    else:
        trials = {"trials": [trial.model_dump(mode="json") for trial in done]}
        fit_and_register(services, lease, request, request.winner(done), also=trials, start=len(done) / all_fits)


def _trial(child: Job) -> Trial:
    loss = child.result["validation_loss"] if child.result else None
    return Trial(options=child.request["options"], validation_loss=loss, error=_failure(child))


def run_trial(services: Services, lease: Lease, job: Job) -> None:
    search = SearchRequest.read(parent_of(lease, job).request)
    spec = search.spec_for(job.request["options"])
    loss = validation_loss(services.datasets.table(str(job.dataset)), spec, reporter(lease))
    with lease.succeeding() as (_, row):
        row.result = {"validation_loss": loss}


def run_compare(services: Services, lease: Lease, job: Job) -> None:
    request = CompareRequest.read(job.request)
    specs = request.specs()
    ended = children(lease)
    if not ended:
        focus = request.model_dump(include=set(Focus.model_fields))
        requests = [{"focus": focus, "spec": spec.model_dump(mode="json")} for spec in specs.values()]
        delegate(lease, "assessment", requests, parts=len(requests), stage=f"fitting {len(requests)} models")
        return

    results = {}
    failures = {}
    for label, child in zip(specs, ended, strict=True):
        if child.result:
            results[label] = Scored.model_validate(child.result)
        if reason := _failure(child):
            failures[label] = reason
    comparison = combine(request, results, failures)
    with lease.succeeding() as (_, row):
        row.result = comparison.model_dump(mode="json")


def run_assessment(services: Services, lease: Lease, job: Job) -> None:
    table = services.datasets.table(str(job.dataset))
    spec = Spec.read(job.request["spec"])
    scored = assess(table, spec, Focus.read(job.request["focus"]), reporter(lease))
    with lease.succeeding() as (_, row):
        row.result = scored.model_dump(mode="json")


def _failure(child: Job) -> str | None:
    if child.status == "succeeded":
        return None
    return child.error["detail"] if child.error else "It was cancelled."
