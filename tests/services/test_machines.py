"""The command and the service on machines that are not like this one."""

import json
import os
import sqlite3
import subprocess
from pathlib import Path

import polars as pl
import pytest

from tastemix.cli.servers import migrated
from tastemix.models import FitError

from ..processes import COMMAND, eventually
from ..surveys import spec, wide_table
from .conftest import ROWS, refusal
from .test_serve import ENDLESS, submit, wait


@pytest.fixture
def quirks(tmp_path, monkeypatch):
    """The folder whose files name the quirks of `machines/sitecustomize.py`."""
    folder = tmp_path / "quirks"
    folder.mkdir()
    monkeypatch.setenv("MACHINE_QUIRKS", str(folder))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("machines")))
    return folder


def assert_says_that_no_job_can_run(server, cause):
    with pytest.raises(FitError, match=cause) as failure:
        server.client.fit(wide_table(), spec(), "m")
    assert failure.value.code == "worker_unusable"
    assert refusal(server.http.get("/health/ready")) == (503, "worker_unusable")
    assert cause in server.log.read_text()


def test_jobs_run_and_stop_with_only_what_windows_has(quirks, start):
    (quirks / "like_windows").touch()
    server = start(lease_seconds=600)
    assert len(server.client.fit(wide_table(), spec(), "m").predict(ROWS)) == len(ROWS)
    cancelled = submit(server, ENDLESS)
    wait(server, cancelled, stage="training")
    server.client.cancel(cancelled)
    interrupted = submit(server, ENDLESS)
    wait(server, interrupted, stage="training")
    assert server.stop() == []
    gateway = start("gateway")
    assert gateway.client.job(interrupted)["status"] == "queued"  # It was handed back, and need not await its lease.


def test_a_job_process_that_cannot_start_is_reported_until_it_can(quirks, start):
    (quirks / "broken_torch").touch()
    server = start()
    assert_says_that_no_job_can_run(server, "OSError: Error loading c10.dll")

    (quirks / "broken_torch").unlink()
    eventually(lambda: server.http.get("/health/ready").is_success)
    model = server.client.fit(wide_table(), spec(), "m")

    (quirks / "broken_torch").touch()
    server.job_process().kill()
    assert_says_that_no_job_can_run(server, "c10.dll")
    assert len(model.predict(ROWS)) == len(ROWS)
    assert server.stop() == []


def test_a_job_process_that_hangs_as_it_starts_is_reported(quirks, start):
    (quirks / "hanging_torch").touch()
    assert_says_that_no_job_can_run(start(start_seconds=3), "not ready after 3 seconds")


def test_a_worker_that_cannot_start_is_reported(quirks, start):
    (quirks / "crashing_worker").touch()
    server = start()
    assert_says_that_no_job_can_run(server, "The worker could not start. It ended with exit code 7.")
    (quirks / "crashing_worker").unlink()
    eventually(lambda: server.http.get("/health/ready").json() == {"status": "ready"})


def test_a_broker_of_an_unknown_kind_is_reported(start):
    assert_says_that_no_job_can_run(start(broker_url="reddis://127.0.0.1"), "The worker could not start.")


def test_a_faulty_worker_leaves_jobs_to_a_sound_one(quirks, start, monkeypatch):
    (quirks / "broken_torch").touch()
    start("worker")
    monkeypatch.delenv("PYTHONPATH")
    server = start()
    ready = eventually(lambda: server.http.get("/health/ready").json().get("warnings"))
    assert [warning["code"] for warning in ready] == ["worker_unusable"]
    assert [server.client.fit(wide_table(), spec(), "m").ref for _ in range(2)] == ["m:1", "m:2"]


def test_a_worker_for_gpu_jobs_says_why_it_has_no_gpu(tmp_path):
    environment = os.environ | {"TASTEMIX_QUEUE": "gpu", "CUDA_VISIBLE_DEVICES": ""}
    result = subprocess.run([COMMAND, "worker"], cwd=tmp_path, env=environment, capture_output=True, timeout=120)
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith(b"This worker takes jobs for a GPU. No GPU is used, since")


def test_a_cuda_fault_ends_the_process_and_the_job_runs_in_another(quirks, start):
    (quirks / "gpu_fault").touch()
    server = start()
    assert wait(server, submit(server, spec()), status="succeeded")["attempt"] == 2
    assert "illegal memory access" in server.log.read_text()


def test_other_programs_variables_change_nothing_and_no_telemetry_is_stored(start, tmp_path, unused_port, monkeypatch):
    home = tmp_path / "home"
    home.mkdir()
    # ONNX Runtime keeps quiet by itself where it sees a CI system, so the service gets none of this one's variables.
    for name in set(os.environ) - {"PATH", "OMP_NUM_THREADS"}:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    for name in ("BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL", "RESULT_BACKEND"):
        monkeypatch.setenv(f"CELERY_{name}", f"redis://127.0.0.1:{unused_port}")
    for name in ("CELERY_LOADER", "CELERY_CONFIG_MODULE", "DJANGO_SETTINGS_MODULE", "PROMETHEUS_MULTIPROC_DIR"):
        monkeypatch.setenv(name, "another_program")

    server = start()
    model = wait(server, submit(server, spec()), status="succeeded")["model"]
    assert len(server.client.model(model).predict(ROWS)) == len(ROWS)
    assert 'route="/predict"' in server.http.get("/metrics").text
    server.stop()
    assert "broker" not in server.log.read_text()
    assert [path for path in home.rglob("*") if path.is_file() and "matplotlib" not in path.parts] == []


def test_an_old_sqlite_is_refused_with_the_remedy(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(SystemExit, match=r"needs 3\.35 or later.*TASTEMIX_DATABASE_URL"):
        migrated(data_dir=tmp_path)


def test_the_command_writes_any_label_and_replaces_a_folder_that_was_browsed(tmp_path):
    table = wide_table().with_columns(pl.col("income").replace("high", "Łódź"))
    table.write_csv(tmp_path / "survey.csv")
    (tmp_path / "spec.json").write_text(json.dumps(spec(terms={"b": "category(income) * time"})))

    def run(*words):
        environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
        return subprocess.check_output([COMMAND, *words], cwd=tmp_path, env=environment, encoding="utf-8")

    browsed = tmp_path / "spec-model"
    browsed.mkdir()
    for name in ("model.onnx", "._model.onnx", ".DS_Store", "Thumbs.db", "desktop.ini"):
        (browsed / name).touch()
    assert "b[łódź]" in run("fit", "survey.csv", "spec.json", "--replace").lower()
    assert "Łódź" in run("vot", "spec-model", "--by", "income")
