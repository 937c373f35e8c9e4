"""`tastemix serve` as real processes, with real Celery."""

import json
import os
import shutil
import signal
import subprocess

from ..conftest import public_file
from ..paths import ROOT
from ..processes import COMMAND, alive, eventually
from ..surveys import spec
from ..test_docs import follow
from .conftest import CSV, upload

ENDLESS = spec(model={"family": "mdn_logit", "steps": 10**6})


def submit(server, written, **fields):
    return server.client.submit(name="m", dataset=upload(server.http, CSV), spec=written, **fields)["id"]


def wait(server, job, **fields):
    def reached():
        found = server.client.job(job)
        assert found["status"] != "failed" or fields.get("status") == "failed", found
        return found if fields.items() <= found.items() else None

    return eventually(reached)


def test_swissmetro_from_upload_to_answers_and_across_a_restart(start, tmp_path):
    server = start()
    shutil.copy(public_file("swissmetro.dat"), tmp_path)
    shutil.copy(ROOT / "examples" / "swissmetro.json", tmp_path)
    printed = follow("examples/README.md", tmp_path, server)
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
    assert server.stop(signal.SIGINT) == []
    server.start()
    assert everything() == before


def test_cancel_stop_and_search_with_one_worker(start):
    server = start()
    endless = submit(server, ENDLESS)
    wait(server, endless, stage="training")
    assert server.stop() == []
    server.start()
    wait(server, endless, stage="training", attempt=2)
    behind = submit(
        server, spec(model={"family": "mdn_logit", "steps": 10}, estimation={"replicates": 0}), kind="search", trials=6
    )
    server.client.cancel(endless)
    job = wait(server, behind, status="succeeded")
    assert (job["model"], len(job["result"]["trials"])) == ("m:1", 6)

    lines = [json.loads(line) for line in server.log.read_text().splitlines()]
    accepted, started = (
        next(line for line in lines if line.get("job_id") == behind and word in line["message"])
        for word in ("accepted", "started")
    )
    assert accepted["request_id"] in [line.get("request_id") for line in lines if line.get("route") == "/jobs"]
    assert started["logger"] == "tastemix.worker.runner"


def test_a_job_past_its_memory_or_deadline_fails_and_the_worker_lives_on(start):
    server = start(job_deadline_seconds=12, job_megabytes=1400)  # The libraries take 850.
    greedy = spec(
        model={"family": "neural_net", "hidden": [1024] * 8, "steps": 10**6}, data={"person": None, "task": None}
    )
    wide = greedy | {"model": greedy["model"] | {"family": "mapl", "framework": "regret"}}
    worker = server.worker()
    assert wait(server, submit(server, wide), status="failed")["error"]["code"] == "out_of_memory"
    assert wait(server, submit(server, ENDLESS), status="failed")["error"]["code"] == "deadline"
    assert server.worker() == worker
    left = server.stop(signal.SIGKILL)
    eventually(lambda: not any(map(alive, left)))


def test_a_bad_setting_or_an_open_door_is_named(tmp_path):
    def refusal(*arguments, **settings):
        result = subprocess.run(
            [COMMAND, *arguments], cwd=tmp_path, env=os.environ | settings, capture_output=True, text=True, timeout=60
        )
        assert result.returncode == 1
        return result.stderr

    assert refusal("serve", TASTEMIX_CONCURRENCY="many").startswith("TASTEMIX_CONCURRENCY")
    assert "needs an API key" in refusal("serve", "--host", "127.0.0.2")
