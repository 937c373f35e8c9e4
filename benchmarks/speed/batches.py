"""Batches of one and of ten million tasks on one worker, beside xlogit's `predict`."""

import hashlib
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.processes import Service, eventually

from ..common import show, timed
from .measuring import alone, peak_megabytes, typical
from .peers import xlogit_arguments, xlogit_fit
from .shapes import generated

DRAWS = 1024  # as many as are served
PEER_TASKS = 20_000


def peer_rate() -> float:
    """Tasks a second. xlogit holds tasks x alternatives x draws in memory, so it gets fewer."""
    model = xlogit_fit(generated(300))
    arguments = xlogit_arguments(generated(PEER_TASKS // 10, draws=DRAWS, seed=1))
    return PEER_TASKS / typical(lambda: model.predict(**arguments, return_proba=True))[1]


def rows(service: Service) -> Iterator[list[str]]:
    client, training, peer = service.client, generated(300), alone(peer_rate)[0]
    client.fit(training.table, training.spec(), "m")
    datasets = {tasks: client.upload(generated(tasks // 10, seed=1).table) for tasks in (10**6, 10**7)}
    process = service.job_process()
    idle = process.memory_info().rss / 2**20

    def submit(tasks: int, query: str) -> str:
        return client.submit(kind="batch", model="m", dataset=datasets[tasks], query=query)["id"]

    def digest(job: str) -> bytes:
        return hashlib.sha256(client.download(job, service.folder / "output").read_bytes()).digest()

    jobs = {}
    for query, tasks in [
        ("predict", 10**6),
        ("predict", 10**7),
        ("simulate", 10**7),
        ("vot", 10**6),
        ("coefficients", 10**6),
    ]:
        Path(f"/proc/{process.pid}/clear_refs").write_text("5")  # resets its peak
        job, seconds = timed(lambda tasks=tasks, query=query: finished(service, submit(tasks, query)))
        jobs[query, tasks], rate = job, tasks / seconds
        ratio = f"{rate / peer:.1f}x" if query == "predict" else ""
        yield [query, f"{tasks:,}", f"{rate:,.0f}", ratio, f"{peak_megabytes(process.pid) - idle:,.0f}"]
    yield ["xlogit's `predict`", f"{PEER_TASKS:,}", f"{peer:,.0f}", "", ""]

    job = submit(10**6, "predict")
    eventually(lambda: client.job(job)["progress"] > 0.3)
    service.worker().kill()
    assert digest(finished(service, job)) == digest(jobs["predict", 10**6]), "A killed worker changed the output."
    print("\nWith the worker killed part-way, the output is the same, byte for byte.")


def finished(service: Service, job: str) -> str:
    while (status := service.client.job(job)["status"]) in ("queued", "running"):
        time.sleep(0.1)
    assert status == "succeeded"
    return job


def main() -> None:
    with TemporaryDirectory() as folder, Service(Path(folder), lease_seconds=5) as service:
        header = ["Query", "Tasks", "Tasks a second", "Against xlogit", "Peak MiB above the idle worker"]
        show(f"A mixed logit with 3 alternatives, 2 normals and {DRAWS:,} draws", header, rows(service))
