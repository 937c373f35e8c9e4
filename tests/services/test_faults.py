"""No accepted job is lost or done twice, whatever dies. `make fault-run` runs the long form."""

import os
import random
import resource
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tastemix.client import ServiceError
from tastemix.models import fit

from ..processes import eventually
from ..servers import Postgres, Redis
from ..surveys import spec, wide_table
from .conftest import CSV, ROWS, refusal, upload

ROUNDS = int(os.environ.get("TASTEMIX_TEST_FAULT_ROUNDS", "1"))
LEASE = 3
SLOW = spec(model={"family": "mdn_logit", "steps": 400}, estimation={"replicates": 0})


class Faults:
    """A gateway and two workers. Embedded, the gateway is `tastemix serve`, which supervises one of them."""

    def __init__(self, start, postgres=None, redis=None):
        self.postgres, self.redis = postgres, redis
        settings = {"lease_seconds": LEASE, "max_attempts": 100, "batch_rows": 100}
        if postgres:
            settings |= {"database_url": postgres.new_database(), "broker_url": redis.url}
        self.gateway = start("gateway" if postgres else "serve", **settings)
        self.workers = [start("worker", **settings), start("worker", **settings) if postgres else self.gateway]

    def kill_a_worker(self):
        self.workers[0].stop(signal.SIGKILL)
        self.workers[0].start()

    def kill_a_job_process(self):
        self.workers[1].job_process().kill()

    def kill_the_gateway(self):
        self.gateway.stop(signal.SIGKILL)
        self.gateway.start(wait=False)  # the client must bridge the gap

    def pause_a_worker_past_its_lease(self):
        paused = self.workers[0].worker(), self.workers[0].job_process()
        for process in paused:
            process.suspend()
        time.sleep(LEASE + 1.5)
        for process in reversed(paused):
            process.resume()

    def restart_and_flush_redis(self):
        self.redis.stop()
        self.redis.start()
        self.redis.flush()

    def restart_postgresql(self):
        self.postgres.stop()
        time.sleep(1)
        self.postgres.start()

    def all(self):
        own = [self.pause_a_worker_past_its_lease, self.kill_a_worker, self.kill_a_job_process, self.kill_the_gateway]
        return own + ([self.restart_and_flush_redis, self.restart_postgresql] if self.postgres else [])


@pytest.mark.parametrize("deployed", [False, True], ids=["embedded", "postgresql and redis"])
def test_every_accepted_job_ends_with_exactly_one_result(start, tmp_path, deployed):
    with ExitStack() as servers:
        faults = Faults(start, *[servers.enter_context(kind()) for kind in (Postgres, Redis) if deployed])
        client, fits, batches = faults.gateway.client, [], []
        dataset = client.upload(wide_table())
        client.fit(dataset, spec(), "base")
        plan = faults.all() * ROUNDS
        random.Random(0).shuffle(plan)
        for fault in plan:
            slow = [client.submit(name="m", dataset=dataset, spec=SLOW)["id"] for _ in range(2)]
            fits += [*slow, client.submit(name="m", dataset=dataset, spec=spec())["id"]]
            fits.append(client.submit(kind="calibrate", model="base", name="m", shares={"car": 0.5})["id"])
            batches.append(client.submit(kind="batch", model="base", dataset=dataset, query="simulate")["id"])
            eventually(lambda slow=slow: any(client.job(job)["status"] != "queued" for job in slow))
            time.sleep(random.Random(len(fits)).random() / 2)
            fault()

        ended = [
            eventually(lambda job=job: (found := client.job(job))["finished_at"] and found, 600)
            for job in fits + batches
        ]
        assert {job["status"] for job in ended} == {"succeeded"}
        assert len(list(client.listed("/jobs"))) == len(ended) + 1
        repeated = sum(job["attempt"] > 1 for job in ended[: len(fits)])
        print(f"{len(ended)} jobs, {len(plan)} faults, {repeated} fits and calibrations done again")
        assert repeated
        versions = [version["model"] for version in client.listed("/models", name="m")]
        assert sorted(versions) == sorted(job["model"] for job in ended[: len(fits)])
        for version in versions:
            assert len(client.model(version).predict(ROWS)) == len(ROWS)
        expected = fit(wide_table(), spec()).simulate(wide_table()).frame()
        for job in batches:
            assert_frame_equal(pl.read_parquet(client.download(job, tmp_path / "output")), expected)
        needed = (
            1
            + 3
            + sum(2 + bool(client.model(version).describe()["uncertainty"]) for version in versions)
            + len(batches)
        )
        eventually(lambda: sum(path.is_file() for path in (tmp_path / "data" / "files").rglob("*")) == needed)


def test_outages_and_a_moving_alias(start):
    with Postgres() as postgres, Redis() as redis:
        settings = {"database_url": postgres.new_database(), "broker_url": redis.url}
        gateways = [start("gateway", **settings), start("gateway", wait=False, **settings)]
        start("worker", **settings)
        client = gateways[0].client
        client.fit(wide_table(), spec(), "m")

        redis.stop()
        job = client.submit(name="m", dataset=client.upload(wide_table()), spec=spec(fixed={"b_cost": -1}))["id"]
        time.sleep(1)
        assert client.job(job)["status"] == "queued"
        redis.start()
        assert client.wait(job)["model"] == "m:2"

        seen, until = [[], []], time.monotonic() + 60
        eventually(lambda: gateways[1].http.get("/health/ready").is_success)

        def ask(number):
            while time.monotonic() < until:
                reply = gateways[number % 2].http.post("/predict", json={"model": "m", "rows": ROWS[: 1 + number // 2]})
                seen[number % 2].append(reply.raise_for_status().json()["model"])

        with ThreadPoolExecutor(4) as pool:
            load = pool.map(ask, range(4))
            try:
                for version in ("m:2", "m:1", "m:2"):
                    client.model(version).set_alias("default")
                    eventually(lambda version=version: all(refs[-4:] == [version] * 4 for refs in seen), seconds=2)
                postgres.stop()
                time.sleep(1)
            finally:
                until = 0
            list(load)

        http = gateways[1].http
        assert all(http.post("/vot", json={"model": ref}).is_success for ref in ("m", "m:1", "m@default"))
        assert [refusal(http.get(path)) for path in ("/jobs", "/health/ready")] == [(503, "database_unavailable")] * 2
        assert "tastemix_database_up 0.0" in http.get("/metrics").text
        postgres.start()
        assert client.fit(wide_table(), spec(), "m").ref == "m:3"


def test_a_full_disk_gives_a_clear_error_and_corrupts_nothing(start, tmp_path):
    """A limit on the size of files stands in for the disk, and needs no root."""
    server = start(lease_seconds=1)
    client, larger = server.client, wide_table(30_000).write_csv().encode()
    client.fit(upload(server.http, CSV), spec(), "m")
    dataset, processes = upload(server.http, larger), [server.process, server.job_process()]
    for process in processes:
        process.rlimit(resource.RLIMIT_FSIZE, (2**20, resource.RLIM_INFINITY))
    assert refusal(server.http.post("/datasets", files={"file": larger + b"\n"})) == (507, "disk_full")
    job = client.submit(kind="batch", model="m", dataset=dataset)["id"]
    assert eventually(lambda: client.job(job)["error"])["code"] == "disk_full"
    assert len(client.model("m").predict(ROWS)) == len(ROWS)

    for process in processes:
        process.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    assert len(pl.read_parquet(client.model("m").batch(dataset, tmp_path / "output"))) == 180_000
    eventually(lambda: sum(path.is_file() for path in (tmp_path / "data" / "files").rglob("*")) == 2 + 3 + 1)
    with pytest.raises(ServiceError, match="status is failed"):
        client.download(job, tmp_path / "nothing")
