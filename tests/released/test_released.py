"""What users stored with any release opens, whole, and gives the answers that it gave then."""

import json
import subprocess
import tarfile
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

from tastemix.api.app import create_app
from tastemix.models import Model
from tastemix.services.settings import Settings
from tastemix.services.wiring import Services

from ..processes import COMMAND
from ..servers import program
from ..services.conftest import work_through
from .asking import ask_model, ask_service

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.xz"))


@pytest.fixture(params=ARCHIVES, ids=lambda archive: archive.name.removesuffix(".tar.xz"))
def folder(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


@pytest.fixture(params=["sqlite", "postgresql"])
def store(request, folder):
    """A gateway on the release's store, once that is migrated, and what was recorded about it."""
    stored = folder / request.param
    url = None
    if request.param == "postgresql":
        url = request.getfixturevalue("postgres").new_database()
        restore = [program("psql"), "--set", "ON_ERROR_STOP=1", "--file", stored / "dump.sql"]
        subprocess.run([*restore, url.replace("+psycopg", "")], check=True, stdout=subprocess.DEVNULL)
    services = Services(Settings(data_dir=stored / "data", database_url=url))
    services.database.migrate()
    recorded = json.loads((stored / "answers.json").read_text())
    with TestClient(create_app(services), headers=bearer(recorded["keys"]["full"])) as http:
        yield http, recorded
    services.database.engine.dispose()


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def assert_still_holds(then, now, where):
    """A later answer may have more fields, and other rounding. Nothing else may change."""
    if isinstance(then, dict):
        for name, value in then.items():
            assert name in now, f"{where} has lost {name}"
            assert_still_holds(value, now[name], f"{where}.{name}")
    elif isinstance(then, list):
        assert len(now) == len(then), where
        for position, pair in enumerate(zip(then, now, strict=True)):
            assert_still_holds(*pair, f"{where}[{position}]")
    elif isinstance(then, float):
        assert now == pytest.approx(then, rel=1e-7, abs=1e-10), where
    else:
        assert now == then, where


def with_upgrade_steps(query, table, options):
    """A table is now weighted by the spec's weight, where it has its column."""
    was_unweighted = table is not None and query in ("elasticities", "scenario")
    return query, table, options | ({"weight": "1"} if was_unweighted else {})


def without_corrected(recorded, model):
    """Leave out the figures that the changelog says were wrong.

    0.1.0 valued a price by two slopes, and left some people out. Its intervals were symmetric, which holds now only for
    a bootstrap's of what is no ratio.
    """
    query, _, options = recorded["question"]
    if not options.get("uncertainty"):
        return recorded["answer"]
    keeps_intervals = query != "vot" and model.manifest.uncertainty.method == "bootstrap"

    def is_corrected(name, row):
        if query == "scenario" and name.startswith(("welfare_", "share_defined")):
            is_exact = model.manifest.capabilities.coefficients and row["share_defined"] == 1
            if not is_exact:
                return True
        return not keeps_intervals and not {"low", "high"}.isdisjoint(name.split("_"))

    return [{name: row[name] for name in row if not is_corrected(name, row)} for row in recorded["answer"]]


def test_there_is_a_release():
    assert ARCHIVES


def test_saved_models_give_the_same_answers(folder):
    for name, recorded in json.loads((folder / "saved" / "answers.json").read_text()).items():
        model = Model.load(folder / "saved" / name, folder / recorded["table"])
        for one in recorded["answers"]:
            now = ask_model(model, folder, *with_upgrade_steps(*one["question"]))
            assert_still_holds(without_corrected(one, model), now, f"{name} {one['question']}")


def test_the_command_opens_the_folder_that_it_saved(folder):
    command = [COMMAND, "vot", "saved/command", "--data", "wide.csv", "--scale", "60", "--json"]
    now = json.loads(subprocess.check_output(command, cwd=folder))
    recorded = json.loads((folder / "saved" / "answers.json").read_text())["command"]["answers"]
    then = next(one["answer"] for one in recorded if one["question"][0] == "vot")
    assert now["overall"]["mean"] == pytest.approx(then[0]["mean"])


def test_a_store_gives_the_same_answers(store, folder):
    http, recorded = store
    for one in recorded["answers"]:
        assert_still_holds(one["answer"], ask_service(http, folder, *one["question"]), one["question"][0])


def test_a_stores_keys_keep_their_scopes(store):
    http, recorded = store
    statuses = {
        name: [http.get(path, headers=bearer(key)).status_code for path in ("/models", "/jobs")]
        for name, key in recorded["keys"].items()
    }
    assert statuses == {"full": [200, 200], "query": [200, 403], "revoked": [401, 401]}


def test_a_stores_reports_are_still_made(store):
    http, _ = store
    jobs = http.get("/jobs", params={"status": "succeeded"}).json()["items"]
    for kind in ("compare", "search", "calibrate"):
        job = next(job for job in jobs if job["kind"] == kind)
        assert "<svg" in http.get(f"/jobs/{job['id']}/report").raise_for_status().text


def test_a_job_that_was_queued_is_found_by_its_key_and_then_runs(store):
    http, recorded = store
    queued = recorded["queued"]
    retry = http.post("/jobs", json=queued["body"], headers={"Idempotency-Key": queued["idempotency_key"]})
    assert retry.json()["id"] == queued["id"]
    work_through(http.app.state.services, [queued["id"]])
    assert http.get(f"/jobs/{queued['id']}").json()["model"] == queued["model"]  # a deleted number is not used again
