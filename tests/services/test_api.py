"""The routes, with jobs run in this process."""

import subprocess
import sys

import onnxruntime
import pytest

from tastemix.api import examples
from tastemix.models import compare, fit, search
from tastemix.services.handlers.run import run_job
from tastemix.services.jobs.leases import Lease
from tastemix.services.jobs.sweep import publish_due

from ..models.test_families import VARIANTS
from ..paths import ROOT
from ..surveys import TRAITS, spec, wide_table
from .conftest import CSV, ROWS, finish, on_sqlite, refusal


def served(client, ref):
    return client.post("/predict", json={"model": ref, "rows": ROWS}).json().get("model")


@on_sqlite
@pytest.mark.parametrize("variant", [name for name in VARIANTS if " " not in name] + ["mapl regret"])
def test_every_family_answers_as_the_library_does(client, train, dataset, variant):
    sections = {"model": VARIANTS[variant], "characteristics": TRAITS, "estimation": {"replicates": 3}}
    job, model = train(**sections), fit(wide_table(), spec(**sections))
    assert (job["status"], job["progress"], job["model"]) == ("succeeded", 1, "m:1")
    assert client.get("/models/m/onnx").content == model.graph
    stored = client.get("/models/m").json()
    assert stored["metrics"] == job["result"]["metrics"] == model.manifest.model_dump()["metrics"]
    assert (stored["lineage"]["dataset"], stored["lineage"]["job"], stored["format_version"]) == (dataset, job["id"], 2)

    predictions = client.post("/predict", json={"model": "m", "rows": ROWS}).json()["predictions"]
    assert predictions == model.predict(ROWS).records()
    assert (predictions[0]["logsum"] is None) == (variant == "mapl regret")
    questions = {"coefficients": {"by": "income"}, "vot": {"by": [{"column": "age", "bins": 3}], "uncertainty": True}}
    questions["wtp"] = {"attribute": "time", "from": 30, "to": 20, "by": "income"}
    for route, options in (questions | {"elasticities": {"attribute": "cost", "by": "age > 40"}}).items():
        reply = client.post(f"/{route}", json={"model": "m"} | options).json()
        assert reply == getattr(model, route)(**options).model_dump() | {"model": "m:1"}
        assert sum(segment["weight"] for segment in reply["segments"]) == reply["weight"] == 900
    assert client.get(f"/jobs/{job['id']}/report").text.count("<section") >= 6


def test_a_search_job_registers_what_the_library_finds(client, dataset):
    options = {
        "spec": spec(model=VARIANTS["tastenet"], characteristics=TRAITS, estimation={"replicates": 0}),
        "trials": 6,
    }
    job = finish(client, {"kind": "search", "name": "m", "dataset": dataset} | options)
    model, trials = search(wide_table(), **options)
    assert (job["model"], job["result"]["trials"]) == ("m:1", [trial.model_dump() for trial in trials])
    assert client.get("/models/m/onnx").content == model.graph
    assert [client.get(f"/jobs{query}").json()["total"] for query in ("", f"?parent={job['id']}")] == [1, 6]


def test_a_compare_job_outlives_a_model_that_fails(client, dataset):
    lognormal = {"family": "mixed_logit", "random": {"b_time": {"distribution": "negative_lognormal"}}}
    written = spec(model=lognormal, start={"b_time.mu": 1000}, estimation={"replicates": 0})
    options = {"spec": written, "models": {"broken": lognormal, "logit": {"family": "mnl"}, "net": VARIANTS["mapl"]}}
    job = finish(client, {"kind": "compare", "name": "m", "dataset": dataset} | options)
    output = client.get(f"/jobs/{job['id']}/output").json()
    assert output == compare(wide_table(), **options).model_dump(mode="json")
    assert (list(output["failures"]), output["baseline"], job["model"]) == (["broken"], "net", None)
    assert "broken failed" in client.get(f"/jobs/{job['id']}/report").text


def test_cancelling_a_job_cancels_its_parts(client, dataset, services):
    job = client.post("/jobs", json={"kind": "compare", "name": "m", "dataset": dataset, "spec": spec()}).json()["id"]
    run_job(services, Lease.claim(services.database, job, 60))
    parts = [part["id"] for part in client.get(f"/jobs?parent={job}").json()["items"]]
    running = Lease.claim(services.database, parts[0], 60)
    running.report(0.5, "training")
    publish_due(services.database, lambda _: True)
    (waiting,) = client.get("/jobs?status=running").json()["items"]
    assert (waiting["id"], waiting["progress"]) == (job, 0.5 / len(parts))
    assert refusal(client.get(f"/jobs/{job}/output")) == (409, "not_succeeded")
    client.post(f"/jobs/{job}/cancel")
    assert client.get(f"/jobs?parent={job}&status=cancelled").json()["total"] == len(parts) == 8
    assert not running.renew(60)


def test_datasets(client, dataset):
    again = client.post("/datasets", files={"file": ("../other\0.csv", CSV)})
    assert (again.status_code, again.json()["id"], again.json()["rows"]) == (201, dataset, 900)
    assert client.get("/datasets").json()["items"] == [client.get(f"/datasets/{dataset}").json()]
    assert client.get("/datasets?offset=1").json() == {"items": [], "total": 1, "offset": 1, "limit": 100}
    checked = client.post(f"/datasets/{dataset}/check", json={"spec": spec()}).json()
    assert (checked["ok"], checked["people"], sum(checked["choices"].values())) == (True, 150, 900)

    job = client.post("/jobs", json={"name": "m", "dataset": dataset, "spec": spec()}).json()["id"]
    assert refusal(client.delete(f"/datasets/{dataset}")) == (409, "in_use")
    assert client.post(f"/jobs/{job}/cancel").json()["status"] == "cancelled"
    assert client.delete(f"/datasets/{dataset}").status_code == 204
    assert refusal(client.get(f"/datasets/{dataset}")) == (404, "dataset_not_found")


def test_versions_and_aliases(client, train, dataset):
    first, _ = train(), train(fixed={"b_cost": -1})
    assert [served(client, ref) for ref in ("m", "m@default", "m:2", "m@latest")] == ["m:1", "m:1", "m:2", "m:2"]
    assert client.put("/models/m/aliases/default", json={"version": 2}).json()["aliases"] == ["default"]
    assert served(client, "m") == "m:2"
    assert refusal(client.put("/models/m/aliases/latest", json={"version": 1})) == (422, "reserved_alias")
    assert refusal(client.put("/models/m/aliases/live", json={"version": 9})) == (404, "model_not_found")
    assert refusal(client.delete("/models/m:2")) == (409, "in_use")
    assert refusal(client.delete(f"/datasets/{dataset}")) == (409, "in_use")
    assert refusal(client.post(f"/jobs/{first['id']}/cancel")) == (409, "job_finished")

    assert client.delete("/models/m/aliases/default").status_code == client.delete("/models/m:2").status_code == 204
    assert served(client, "m:2") is served(client, "m") is None
    assert train()["model"] == "m:3"  # a number is never used twice
    assert [version["model"] for version in client.get("/models?name=m").json()["items"]] == ["m:3", "m:1"]
    onnxruntime.InferenceSession(client.get("/models/m:1/onnx").content)


def test_a_failed_job_has_a_reason_and_no_version(client, train):
    model = {"family": "mixed_logit", "random": {"b_time": {"distribution": "negative_lognormal"}}}
    job = train(model=model, start={"b_time.mu": 1000})
    assert (job["status"], job["error"]["code"], job["model"]) == ("failed", "not_finite", None)
    assert client.get("/models").json()["total"] == 0
    assert client.get("/jobs?status=failed").json()["items"] == [job]


@on_sqlite
def test_a_population_has_its_own_filter_and_weight(client, train, dataset):
    train(data={"filter": "id <= 100", "weight": "2"})

    def weight(**options):
        return client.post("/vot", json={"model": "m"} | options).json()["weight"]

    assert [weight(), weight(filter="id > 90"), weight(weight="1")] == [1200, 120, 600]
    assert [weight(dataset=dataset), weight(dataset=dataset, weight="1")] == [1800, 900]


@on_sqlite
def test_mistakes_are_problem_documents(client, train, dataset):
    train()
    job = {"name": "m", "dataset": dataset, "spec": spec()}
    cases = [
        ("/jobs", job | {"spec": spec(terms={"b": "agee"})}, 422, "unknown_column", "Did you mean 'age'"),
        ("/jobs", job | {"spec": spec(terms={"b": "time +"})}, 422, "invalid_field", "spec.utilities.*.b"),
        ("/jobs", job | {"spec": spec(estimation={"seeds": 1})}, 422, "unknown_field", "spec.estimation.seeds"),
        ("/jobs", job | {"kind": "tune"}, 422, "invalid_field", "fit, search, compare"),
        ("/jobs", job | {"kind": "compare", "attribute": "tme"}, 422, "unknown_attribute", "Did you mean 'time'"),
        ("/jobs", job | {"name": "../m"}, 422, "invalid_field", "name"),
        ("/jobs", job | {"dataset": "nope"}, 404, "dataset_not_found", "'nope'"),
        ("/predict", {"model": "m"}, 422, "no_rows", "'rows' or 'dataset'"),
        ("/predict", {"model": "m", "rows": ROWS, "dataset": dataset}, 422, "invalid_field", "not both"),
        ("/predict", {"model": "m:7", "rows": ROWS}, 404, "model_not_found", "m:1"),
        ("/predict", {"model": "m;\0", "rows": ROWS}, 422, "invalid_field", "name@alias"),
        ("/predict", {"model": "m", "rows": [ROWS[0] | {"bus_time": [1]}]}, 422, "bad_cell", "'bus_time'"),
        ("/vot", {"model": "m", "attribute": "comfort"}, 422, "unknown_attribute", "'comfort'"),
        ("/vot", {"model": "m", "by": "bus_cost + car_cost / 7"}, 413, "too_large", "segments"),
        ("/datasets", {}, 422, "invalid_field", "file"),
        ("/nowhere", {}, 404, "not_found", "Not Found"),
    ]
    for path, body, status, code, cause in cases:
        reply = client.post(path, json=body)
        assert refusal(reply) == (status, code), reply.text
        assert cause in reply.json()["detail"]
    as_json = {"content-type": "application/json"}
    assert refusal(client.post("/vot", content='{"scale": NaN}', headers=as_json)) == (422, "invalid_json")
    assert refusal(client.post("/vot", data={"model": "m"})) == (415, "not_json")
    assert refusal(client.post("/datasets", files={"file": ("a.csv", b"\xff\xfe")})) == (422, "unreadable_file")
    assert client.get("/jobs").json()["total"] == 1


@on_sqlite
def test_the_examples_on_the_openapi_page_work(client):
    table = (ROOT / "examples" / "commute.csv").read_bytes()
    dataset = client.post("/datasets", files={"file": table}).json()["id"]
    bodies = {
        (method, path): operation["requestBody"]["content"]["application/json"]["schema"]["examples"][0]
        for path, operations in client.get("/openapi.json").json()["paths"].items()
        for method, operation in operations.items()
        if "requestBody" in operation and path != "/datasets"
    }
    job = bodies.pop(("post", "/jobs"))
    assert job["dataset"] == examples.DATASET
    assert finish(client, job | {"dataset": dataset})["result"]["warnings"] == []
    for (method, path), body in bodies.items():
        reply = client.request(method, path.format(id=dataset, name="commute", alias="production"), json=body)
        assert reply.status_code == 200, reply.text
    assert client.get("/docs").status_code == client.get("/health/live").status_code == 200


def test_the_gateway_answers_without_torch(tmp_path):
    fit(wide_table(), spec()).save(tmp_path)
    script = f"""
import sys, tastemix.cli.servers
from tastemix.models import Model
assert Model.load({str(tmp_path)!r}).vot({ROWS}).overall.mean > 0
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
