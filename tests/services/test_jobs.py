"""Claims, leases and fencing, on both databases."""

from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import update

from tastemix.models import InputError
from tastemix.services.errors import ConflictError, StorageError
from tastemix.services.handlers import fit as fit_handler
from tastemix.services.handlers.run import run_job
from tastemix.services.jobs.broker import Broker
from tastemix.services.jobs.leases import Lease, LeaseLostError
from tastemix.services.jobs.requests import FitRequest
from tastemix.services.jobs.sweep import sweep
from tastemix.services.tables import Base, Job, Orphan

from ..surveys import spec
from .conftest import CSV

EXPIRED = -1  # seconds


def submit(services, key=None, **sections):
    dataset = services.datasets.add(CSV, "survey.csv").id
    return services.jobs.submit(FitRequest.read({"name": "m", "dataset": dataset, "spec": spec(**sections)}), key).id


def at_once(work, times=8):
    with ThreadPoolExecutor(times) as pool:
        return list(pool.map(work, range(times)))


def swept(services, delivered=True):
    woken = []
    sweep(services.database, lambda job: woken.append(job) or delivered, max_attempts=3)
    return woken


def versions(services):
    return [version.model for version in services.registry.page(0, 100, None).items]


def model_files(services):
    return list(services.settings.data_dir.glob("files/jobs/*/*/*"))


def test_the_migrations_match_the_tables_and_can_run_again(services):
    services.database.migrate()
    with services.database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


def test_one_of_many_workers_gets_a_job(services):
    job = submit(services)
    leases = at_once(lambda _: Lease.claim(services.database, job, 60))
    assert [lease.attempt for lease in leases if lease] == [1]


def test_a_live_lease_is_left_alone(services):
    lease = Lease.claim(services.database, submit(services), EXPIRED)
    assert lease.renew(60)
    assert swept(services) == []
    assert services.jobs.get(lease.job).status == "running"


def test_a_worker_that_lost_its_lease_can_write_nothing(services):
    job = submit(services)
    stale = Lease.claim(services.database, job, EXPIRED)
    assert swept(services) == [job]
    current = Lease.claim(services.database, job, 60)
    assert not any([stale.renew(60), stale.report(0.5, "late"), stale.fail("late", "late"), stale.release()])
    stale.give_up(1)
    with pytest.raises(LeaseLostError), stale.succeeding():
        pass
    assert stale.folder != current.folder
    run_job(services, current)
    found = services.jobs.get(job)
    assert (found.status, found.attempt, found.model, versions(services)) == ("succeeded", 2, "m:1", ["m:1"])


def test_a_job_cancelled_at_the_last_moment_leaves_nothing(services, monkeypatch):
    job, store = submit(services), services.registry.store
    monkeypatch.setattr(services.registry, "store", lambda *args: (store(*args), services.jobs.cancel(job)))
    run_job(services, Lease.claim(services.database, job, 60))
    assert (services.jobs.get(job).status, versions(services), model_files(services)) == ("cancelled", [], [])


def test_the_version_and_the_success_are_one_transaction(services, monkeypatch):
    job, register = submit(services), services.registry.register
    monkeypatch.setattr(services.registry, "register", lambda *args: register(*args) / 0)
    run_job(services, Lease.claim(services.database, job, 60))
    found = services.jobs.get(job)
    assert (found.status, found.error.code, found.model, versions(services)) == ("failed", "internal_error", None, [])


def test_a_full_disk_fails_the_job_with_the_reason(services, monkeypatch):
    def full_disk(*_, **__):
        return Path("/dev/full").open("wb")

    job, real = submit(services), services.files._system.open
    monkeypatch.setattr(
        services.files._system, "open", lambda path, mode, **_: (full_disk if mode == "wb" else real)(path, mode)
    )
    run_job(services, Lease.claim(services.database, job, 60))
    assert services.jobs.get(job).error.code == "disk_full"
    assert versions(services) == []


def test_attempts_are_capped_but_a_release_is_free(services):
    job = submit(services)
    for _ in range(5):
        assert Lease.claim(services.database, job, 60).release()
    for expected in ("queued", "queued", "failed"):
        Lease.claim(services.database, job, EXPIRED)
        swept(services)
        assert services.jobs.get(job).status == expected
    assert services.jobs.get(job).error.code == "worker_lost"


def test_a_lost_message_is_sent_again_with_back_off(services):
    job = submit(services)
    Lease.claim(services.database, job, 60).release()
    assert swept(services, delivered=False) == [job]
    assert swept(services) == [job]
    assert swept(services) == []


def test_a_cancelled_job_cannot_be_claimed(services):
    job = submit(services)
    services.jobs.cancel(job)
    assert Lease.claim(services.database, job, 60) is None


def test_one_key_gives_one_job(services):
    assert len(set(at_once(lambda _: submit(services, "key")))) == 1
    assert services.jobs.page(0, 10, None).total == services.datasets.page(0, 10).total == 1
    assert len(list(services.settings.data_dir.glob("files/datasets/*"))) == 1
    with pytest.raises(ConflictError):
        submit(services, "key", fixed={"b_cost": -1})


def test_fits_that_end_together_get_their_own_versions(services, monkeypatch):
    model = fit_handler.fit(services.datasets.table(services.datasets.add(CSV, "").id), spec())
    monkeypatch.setattr(
        fit_handler,
        "fit",
        lambda *_, **__: type(model)(model.manifest.model_copy(deep=True), model.graph, model.engine.replicates),
    )
    leases = [Lease.claim(services.database, submit(services), 60) for _ in range(8)]
    at_once(lambda number: run_job(services, leases[number]))
    assert sorted(versions(services)) == [f"m:{number}" for number in range(1, 9)]
    assert services.registry.resolve("m").ref == "m:1"


def test_a_spec_keeps_its_order(services):
    random = {"b_time": {}, "asc_walk": {}, "b_cost": {}}
    job = submit(services, model={"family": "mixed_logit", "random": random}, estimation={"draws": 8})
    run_job(services, Lease.claim(services.database, job, 60))
    assert list(services.registry.describe("m").spec.model.random) == list(random)


def test_a_dead_broker_is_not_waited_for(services, unused_port):
    broker = Broker(services.settings.model_copy(update={"broker_url": f"redis://127.0.0.1:{unused_port}"}))
    assert broker.publish("job", "cpu") is False


def test_orphans_go_once_their_job_has_ended_and_unknown_files_never_do(services):
    lease, files = Lease.claim(services.database, submit(services), 60), services.settings.data_dir / "files"
    services.files.put("jobs/from-a-newer-backup/1/model.onnx", b"kept")
    for path, job in [(lease.folder, lease.job), ("datasets/uploading", None)]:
        with services.orphans.draft(path, job):
            services.files.put(f"{path}/file", b"and then the process died")
    services.orphans.collect(0)
    assert (files / lease.folder).exists()
    lease.release()
    run_job(services, Lease.claim(services.database, lease.job, 60))
    services.orphans.collect(60)
    assert (files / lease.folder).exists()
    with services.database.write() as session:
        session.execute(update(Orphan).values(keep_until=1))
    services.orphans.collect(-1)
    assert [path.parent.parent.name for path in model_files(services)].count("from-a-newer-backup") == 1
    assert not (files / lease.folder).exists()
    assert not (files / "datasets" / "uploading").exists()
    assert services.models.get("m").model.vot().overall.mean > 0


def test_a_file_that_was_collected_cannot_be_adopted(services):
    lease = Lease.claim(services.database, submit(services), 60)
    with services.orphans.draft("late", lease.job):
        services.jobs.cancel(lease.job)
        services.orphans.collect(-1)
    with pytest.raises(StorageError), services.database.write() as session:
        services.orphans.adopt(session, "late")


def test_jobs_go_to_a_gpu_worker_only_while_one_is_alive(services, monkeypatch):
    queues, sent = services.queues, []
    monkeypatch.setattr(queues.broker, "publish", lambda job, queue: sent.append(queue))
    large = {"model": {"family": "mixed_logit"}, "estimation": {"draws": 65_536}}
    with pytest.raises(InputError, match="no GPU worker is alive"):
        submit(services, estimation={"device": "cuda"})
    queues.attend("with a GPU", ["gpu"], 60)
    queues.attend("without", ["cpu"], 60)
    jobs = [submit(services), submit(services, **large), submit(services, estimation={"device": "cuda"})]
    for seconds in (60, EXPIRED):
        queues.attend("with a GPU", ["gpu"], seconds)
        for job in jobs:
            queues.wake(job)
    assert sent == ["cpu", "gpu", "gpu", "cpu", "cpu", "gpu"]
    assert [services.jobs.get(job).stage for job in jobs] == [None, None, "waiting: no GPU worker is alive"]


def test_an_allocation_that_fails_fails_the_job_with_the_reason(services, monkeypatch):
    job = submit(services)
    monkeypatch.setattr(fit_handler, "fit", lambda *_, **__: torch.empty(2**60, dtype=torch.uint8))
    run_job(services, Lease.claim(services.database, job, 60))
    assert services.jobs.get(job).error.code == "out_of_memory"


@pytest.mark.parametrize(
    "fault",
    [
        torch.AcceleratorError("unspecified launch failure"),
        RuntimeError("CUDA error: CUBLAS_STATUS_EXECUTION_FAILED when calling cublasSgemm"),
        RuntimeError("Triton Error [CUDA]: an illegal memory access was encountered"),
    ],
)
def test_a_cuda_fault_ends_the_process_each_time_and_at_last_the_job(services, monkeypatch, fault):
    job = submit(services)
    monkeypatch.setattr(fit_handler, "fit", Mock(side_effect=fault))
    for _ in range(services.settings.max_attempts):
        with pytest.raises(RuntimeError):
            run_job(services, Lease.claim(services.database, job, 60))
    assert services.jobs.get(job).error.code == "gpu_fault"


def test_a_faulty_worker_fails_only_the_jobs_that_no_other_can_take(services):
    queues = services.queues
    queues.attend("with a GPU", ["gpu"], 60)
    large = {"model": {"family": "mixed_logit"}, "estimation": {"draws": 65_536}}
    jobs = [submit(services), submit(services, **large), submit(services, estimation={"device": "cuda"})]

    def break_down(worker, queue):
        queues.attend(worker, [queue], 60, "It is broken.")
        queues.fail_stranded([queue], "It is broken.")
        return [services.jobs.get(job).status for job in jobs]

    queues.attend("without", ["cpu"], 60)
    assert break_down("another", "cpu") == ["queued", "queued", "queued"]
    assert break_down("with a GPU", "gpu") == ["queued", "queued", "failed"]
    assert break_down("without", "cpu") == ["failed", "failed", "failed"]


def store_as_the_first_release_did(services, job, change):
    """It kept only the request with its defaults filled in. `change` makes the spec what it was then."""
    with services.database.write() as session:
        older = deepcopy(session.get(Job, job).request)
        change(older["spec"])
        session.execute(update(Job).where(Job.id == job).values(request=older, written_request=None))


def test_a_retry_finds_a_job_that_was_stored_before_requests_had_some_field(services):
    job = submit(services, key="once")
    store_as_the_first_release_did(services, job, lambda older: older["estimation"].pop("draw_type"))
    assert submit(services, key="once") == job
    with pytest.raises(ConflictError):
        submit(services, key="once", estimation={"draw_type": "halton"})


def test_a_retry_finds_a_job_that_the_first_release_stored_with_its_own_defaults(services):
    job = submit(services, key="once", model={"family": "mdn_logit"}, fixed={"b_cost": -1, "b_time": -1})
    store_as_the_first_release_did(services, job, lambda older: older["model"].update(l1=2.5))
    assert submit(services, key="once", model={"family": "mdn_logit"}, fixed={"b_cost": -1, "b_time": -1}) == job
    for other in (
        {"model": {"family": "mdn_logit", "l1": 7}},
        {"model": {"family": "tastenet"}},
        {"fixed": {"b_cost": -1}},
        {"fixed": {"b_cost": -1, "b_time": -2}},
    ):
        with pytest.raises(ConflictError):
            submit(services, key="once", **other)


def test_a_retry_finds_its_job_after_a_default_has_changed(services):
    job = submit(services, key="once")
    with services.database.write() as session:
        older = deepcopy(session.get(Job, job).request)
        older["spec"]["estimation"]["seed"] += 1
        session.execute(update(Job).values(request=older))
    assert submit(services, key="once") == job


def test_a_retry_may_leave_out_what_is_a_default_today_and_nothing_else(services):
    job = submit(services, key="default", estimation={"draw_type": None})
    assert submit(services, key="default") == job
    for draw_type in ("sobol", "halton"):  # The first was once the default.
        submit(services, key=draw_type, estimation={"draw_type": draw_type})
        with pytest.raises(ConflictError):
            submit(services, key=draw_type)
        with pytest.raises(ConflictError):
            submit(services, key=draw_type, estimation={"draw_type": None})
    submit(services, key="l1", model={"family": "mdn_logit", "l1": 2.5})
    with pytest.raises(ConflictError):
        submit(services, key="l1", model={"family": "mdn_logit"})
