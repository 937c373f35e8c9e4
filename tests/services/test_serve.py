"""`tastemix serve` as real processes, with real Celery."""

import json
import math
import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import psutil
import pytest

from benchmarks.common import ROOT

from ..conftest import public_file
from ..surveys import spec
from ..test_docs import code_block
from .conftest import CSV, eventually, server_url

COMMAND = os.environ.get("TASTEMIX_TEST_COMMAND") or Path(sys.executable).with_name("tastemix")
ENDLESS = spec(model={"family": "mdn_logit", "steps": 10**6})
SLOW = spec(model={"family": "mdn_logit", "steps": 2000}, estimation={"replicates": 0})


class Server:
    def __init__(self, folder, **settings):
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            self.port = free.getsockname()[1]
        self.folder, self.http = folder, httpx.Client(base_url=f"http://127.0.0.1:{self.port}", timeout=60)
        self.environment = os.environ | {f"TASTEMIX_{name.upper()}": str(value) for name, value in settings.items()}

    def start(self):
        command = [COMMAND, "serve", "--port", str(self.port), "--data-dir", "data"]
        self.process = psutil.Popen(command, cwd=self.folder, env=self.environment, start_new_session=True)
        eventually(lambda: self.http.get("/health/ready").is_success)

    def family(self):
        """The worker and its child, once both exist."""
        return eventually(lambda: found if len(found := self.process.children(recursive=True)) == 2 else None)

    def stop(self, how=signal.SIGINT):
        """As a terminal does on Ctrl-C. Returns the processes that outlive the command."""
        others = self.family()
        os.killpg(self.process.pid, how)
        self.process.wait(60)
        return [process for process in others if alive(process)]

    def submit(self, written, **fields):
        dataset = self.http.post("/datasets", files={"file": CSV}).json()["id"]
        return (
            self.http.post("/jobs", json={"name": "m", "dataset": dataset, "spec": written} | fields)
            .raise_for_status()
            .json()["id"]
        )

    def follow(self, page):
        """Run a page's last shell example against this server. Returns what it prints."""
        script = code_block(page, "sh").replace("localhost:8000", f"127.0.0.1:{self.port}")
        return subprocess.run(["sh", "-ec", script], cwd=self.folder, capture_output=True, text=True, check=True).stdout

    def wait(self, job, **fields):
        def reached():
            found = self.http.get(f"/jobs/{job}").json()
            assert found["status"] != "failed" or fields.get("status") == "failed", found
            return found if fields.items() <= found.items() else None

        return eventually(reached)


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture
def serve(tmp_path):
    servers = []

    def start(**settings):
        servers.append(Server(tmp_path, **settings))
        servers[-1].start()
        return servers[-1]

    yield start
    for server in servers:
        if server.process.poll() is None:
            assert server.stop(signal.SIGTERM) == []


def test_swissmetro_from_upload_to_answers_and_across_a_restart(serve, tmp_path):
    server = serve()
    shutil.copy(public_file("swissmetro.dat"), tmp_path)
    shutil.copy(ROOT / "examples" / "swissmetro.json", tmp_path)
    printed = server.follow("examples/README.md")
    assert printed.count('{"model":"swissmetro:1"') == 4
    assert "<svg" in (tmp_path / "report.html").read_text()

    (job,) = server.http.get("/jobs").json()["items"]
    questions = {
        "/predict": {"dataset": job["dataset"], "filter": "ID == 1"},
        "/coefficients": {},
        "/vot": {"scale": 60, "uncertainty": True},
        "/elasticities": {"attribute": "time"},
    }

    def everything():
        answers = {
            path: server.http.post(path, json={"model": "swissmetro"} | body) for path, body in questions.items()
        }
        answers |= {path: server.http.get(path) for path in ("/datasets", "/jobs", "/models", "/models/swissmetro")}
        return {path: reply.raise_for_status().json() for path, reply in answers.items()}

    before = everything()
    assert len(before["/predict"]["predictions"]) == 9
    assert 20 < before["/vot"]["overall"]["median"] < 120  # francs an hour
    for changed, row in before["/elasticities"]["elasticities"].items():
        assert all((value < 0) == (affected == changed) for affected, value in row.items())
    assert server.stop() == []
    server.start()
    assert everything() == before


@pytest.mark.parametrize("deployed", [False, True], ids=["embedded", "postgresql and redis"])
def test_cancel_crash_and_stop(serve, request, deployed):
    servers = (
        {"database_url": request.getfixturevalue("postgresql"), "broker_url": server_url("redis")} if deployed else {}
    )
    server = serve(lease_seconds=3, **servers)

    endless, behind = server.submit(ENDLESS), server.submit(spec())
    server.wait(endless, stage="training")
    server.http.post(f"/jobs/{endless}/cancel")
    assert server.wait(behind, status="succeeded")["model"] == "m:1"

    job = server.submit(SLOW)
    server.wait(job, stage="training", attempt=1)
    server.family()[1].kill()  # the job's process
    server.wait(job, stage="training", attempt=2)
    worker, child = server.family()
    worker.kill()
    eventually(lambda: not alive(child))
    server.wait(job, stage="training", attempt=3)
    assert server.stop() == []
    server.start()
    assert server.wait(job, status="succeeded")["attempt"] == 4
    assert [version["model"] for version in server.http.get("/models").json()["items"]] == ["m:2", "m:1"]


def test_the_readme_example(serve, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    low, high = json.loads(serve().follow("README.md"))["overall"]["intervals"]["median"]
    assert low < 60 * math.exp(-2.7) * math.sqrt(1.6) / 0.5 < high
    assert "<svg" in (tmp_path / "report.html").read_text()


def test_one_worker_gets_through_a_search_of_several_rounds(serve):
    server = serve()
    written = spec(model={"family": "mdn_logit", "steps": 10}, estimation={"replicates": 0})
    job = server.wait(server.submit(written, kind="search", trials=6), status="succeeded")
    assert (job["model"], len(job["result"]["trials"])) == ("m:1", 6)


def test_a_job_past_its_deadline_fails_and_a_killed_command_leaves_nothing(serve):
    server = serve(job_deadline_seconds=1)
    assert server.wait(server.submit(ENDLESS), status="failed")["error"]["code"] == "deadline"
    left = server.stop(signal.SIGKILL)
    eventually(lambda: not any(map(alive, left)))


def test_a_bad_setting_is_named(tmp_path):
    environment = os.environ | {"TASTEMIX_CONCURRENCY": "many"}
    result = subprocess.run([COMMAND, "serve"], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (result.returncode, result.stderr.partition(":")[0]) == (1, "TASTEMIX_CONCURRENCY")
