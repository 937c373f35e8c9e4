"""Scenarios, calibration, batches and tables over HTTP."""

import io
import json

import onnxruntime
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

from tastemix.models import fit
from tastemix.models.queries.per_task import TaskVotQuery, task_coefficients, task_values_of_time
from tastemix.models.serving.population import Rows
from tastemix.services.handlers.run import run_job
from tastemix.services.jobs.leases import Lease

from ..surveys import LONG, TRAITS, long_table, spec, wide_table
from .conftest import ROWS, finish, on_sqlite, refusal, upload, work_through

ARROW, PARQUET = "application/vnd.apache.arrow.stream", "application/vnd.apache.parquet"
WIDE_TABLE = wide_table()
LONG_TABLE = long_table(WIDE_TABLE)
MIXED = {"model": {"family": "mixed_logit", "random": ["b_time"], "shifted": ["b_time"]}, "characteristics": TRAITS}
UNLABELLED = spec(LONG, utilities={"*": {"b_time": "time", "b_cost": "cost"}})
TABLES = {
    "wide": (WIDE_TABLE, spec(**MIXED)),
    "long": (LONG_TABLE, spec(LONG, **MIXED)),
    "long, sorted by alternative": (LONG_TABLE.sort("alt", maintain_order=True), spec(LONG, **MIXED)),
}


def batch(client, table, rows_per_part, **options):
    client.app.state.services.settings.batch_rows = rows_per_part
    return finish(client, {"kind": "batch", "model": "m", "dataset": upload(client, table)} | options)


def output(client, job):
    assert job["status"] == "succeeded", job["error"]
    return client.get(f"/jobs/{job['id']}/output").raise_for_status().content


def register(client, table, written):
    finish(client, {"name": "m", "dataset": upload(client, table), "spec": written})
    return fit(table, written)


@on_sqlite
@pytest.mark.parametrize("form", TABLES)
def test_a_batch_gives_the_librarys_answers_however_it_is_cut(client, form):
    table, written = TABLES[form]
    model, few = register(client, table, written), table.filter(pl.col("id") <= 40)
    expected = {
        "predict": model.predict(few, uncertainty=True).frame(),
        "simulate": model.simulate(few, seed=4).frame(),
        "vot": task_values_of_time(model.engine, few, TaskVotQuery(scale=60))[0],
        "coefficients": task_coefficients(model.engine, few, Rows())[0],
    }
    options = {"predict": {"uncertainty": True}, "simulate": {"seed": 4}, "vot": {"scale": 60}, "coefficients": {}}
    for query, frame in expected.items():
        for rows in (len(table) // 7, len(table)):
            job = batch(client, table, rows, query=query, filter="id <= 40", **options[query])
            found = pl.read_parquet(output(client, job))
            assert_frame_equal(found, frame, check_row_order="sorted" not in form, rel_tol=1e-7)
            assert (job["result"]["rows"], job["result"]["model"], job["result"]["warnings"]) == (240, "m:1", [])


def test_a_batch_leaves_only_its_output_and_holds_on_to_its_version(client, train, dataset, services):
    train(), train(fixed={"b_cost": -1})
    services.settings.batch_rows = 400
    job = client.post("/jobs", json={"kind": "batch", "model": "m@latest", "dataset": dataset}).json()["id"]
    train()
    assert refusal(client.delete("/models/m:2")) == (409, "in_use")
    work_through(services, [job])
    assert client.get(f"/jobs/{job}").json()["result"]["model"] == "m:2"
    assert client.get(f"/jobs?parent={job}").json()["total"] == 3
    services.orphans.collect(-1)
    folder = services.settings.data_dir / "files" / "jobs" / job
    assert [path.name for path in folder.rglob("*.parquet")] == ["output.parquet"]
    assert client.delete(f"/jobs/{job}/output").status_code == client.delete("/models/m:2").status_code == 204
    assert (refusal(client.get(f"/jobs/{job}/output")), list(folder.rglob("*.parquet"))) == (
        (404, "output_not_found"),
        [],
    )


@on_sqlite
def test_a_mistake_deep_in_a_batch_is_named_by_its_row(client, train):
    train()
    row = pl.int_range(pl.len()) + 1
    job = batch(client, WIDE_TABLE.with_columns(bus_time=pl.when(row != 450).then("bus_time")), 100)
    assert "'bus_time' is empty in row 450" in job["error"]["detail"]
    assert client.get(f"/jobs?parent={job['id']}&status=cancelled").json()["total"] == 4
    twice = batch(client, pl.concat([WIDE_TABLE, WIDE_TABLE[5]]), 100, query="simulate")
    assert "repeats in 2 rows (6, 901)" in twice["error"]["detail"]
    assert batch(client, WIDE_TABLE, 100, filter="age > 500")["error"]["code"] == "no_rows"
    for table, options, code in [
        (WIDE_TABLE.drop("bus_cost"), {}, "unknown_column"),
        (WIDE_TABLE.drop("trip"), {"query": "simulate"}, "no_task_ids"),
        (WIDE_TABLE, {"query": "vot", "seed": 1}, "unknown_field"),
    ]:
        body = {"kind": "batch", "model": "m", "dataset": upload(client, table)} | options
        assert refusal(client.post("/jobs", json=body)) == (422, code)


@on_sqlite
def test_a_batch_with_a_cancelled_part_gives_no_output(client, train, dataset, services):
    train()
    services.settings.batch_rows = 400
    job = client.post("/jobs", json={"kind": "batch", "model": "m", "dataset": dataset}).json()["id"]
    run_job(services, Lease.claim(services.database, job, 60))
    parts = [part["id"] for part in client.get(f"/jobs?parent={job}").json()["items"]]
    client.post(f"/jobs/{parts[0]}/cancel")
    work_through(services, parts)
    assert client.get(f"/jobs/{job}").json()["error"]["code"] == "part_cancelled"


@on_sqlite
def test_parts_that_see_other_alternatives_share_their_columns_and_csv_keeps_text_as_text(client):
    model, late = register(client, LONG_TABLE, UNLABELLED), pl.col("id") > 100
    renamed = pl.when(late).then(pl.col("alt").replace({"bus": "=air", "car": "CAR"})).otherwise("alt")
    table = LONG_TABLE.with_columns(alt=renamed, id=pl.when(late).then("@" + pl.col("id").cast(str)).otherwise("id"))
    found = pl.read_csv(output(client, batch(client, table, 500, format="csv")), infer_schema_length=None)
    assert found["person"][-1] == "'@150"
    assert_frame_equal(found.drop("person"), model.predict(table).frame().drop("person"), check_row_order=True)
    assert b",'=air\n" in output(client, batch(client, table, 500, query="simulate", format="csv"))
    long = pl.read_parquet(output(client, batch(client, table, 500, layout="long")))
    assert (len(long), long["probability"].sum()) == (len(table), pytest.approx(900))


def test_calibration_registers_a_version_that_points_to_its_parent(client, train, dataset):
    train()
    shares, population = (
        {"bus": 0.2, "car": 0.5, "walk": 0.3},
        {"dataset": dataset, "weight": "age", "filter": "id > 9"},
    )
    job = finish(client, {"kind": "calibrate", "model": "m", "shares": shares} | population)
    stored = client.get(f"/models/{job['model']}").json()
    assert (job["model"], stored["lineage"]["parent"], stored["aliases"]) == ("m:2", "m:1", [])
    found = client.post("/scenario", json={"model": "m:2"} | population).json()
    assert found["base"]["shares"] == pytest.approx(shares, abs=1e-7)
    assert client.post("/scenario", json={"model": "m"} | population).json()["base"]["shares"] == pytest.approx(
        job["result"]["before"]
    )
    assert "Calibrated after the fit" in client.get(f"/jobs/{job['id']}/report").text
    impossible = client.post("/jobs", json={"kind": "calibrate", "model": "m", "shares": {"car": 0.95}})
    assert refusal(impossible) == (422, "impossible_targets")

    session = onnxruntime.InferenceSession(client.get("/models/m:2/onnx?inputs=columns").content)
    (alone,) = session.run(
        ["probabilities"], {one.name: [float(row[one.name]) for row in ROWS] for one in session.get_inputs()}
    )
    served = client.post("/predict", json={"model": "m:2", "rows": ROWS}).json()["predictions"]
    assert alone.tolist() == [pytest.approx(list(task["probabilities"].values()), rel=1e-12) for task in served]


@on_sqlite
def test_predict_takes_and_gives_arrow_and_parquet(client, train, dataset):
    train(model={"family": "mdn_logit", "steps": 2}, estimation={"replicates": 0})
    model, table = (
        client.app.state.services.models.get("m").model,
        WIDE_TABLE.with_columns(bus_time=pl.col("bus_time") * 9),
    )
    table.write_parquet(parquet := io.BytesIO())
    for media, content, read in [
        (PARQUET, parquet.getvalue(), pl.read_parquet),
        (
            ARROW,
            table.write_ipc_stream(None, compression="zstd").getvalue(),
            lambda body: pl.DataFrame(pa.ipc.open_stream(body).read_all()),
        ),
    ]:
        request = {"content": content, "headers": {"content-type": media}}
        reply = client.post("/predict", params={"model": "m", "filter": "id > 9"}, **request)
        assert_frame_equal(read(reply.content), model.predict(table, filter="id > 9").frame())
        assert (reply.headers["content-type"], reply.headers["tastemix-model"]) == (media, "m:1")
        assert json.loads(reply.headers["tastemix-warnings"])[0]["code"] == "outside_training_range"
        assert_frame_equal(
            read(client.post("/simulate?model=m&seed=2", **request).content), model.simulate(table, seed=2).frame()
        )
        assert refusal(client.post("/predict?model=m&sede=1", **request)) == (422, "unknown_field")
        assert refusal(client.post("/predict?model=m", **request | {"content": content[:200]})) == (
            422,
            "unreadable_file",
        )
        as_json = client.post(
            "/predict?model=m", content=content, headers={"content-type": media, "accept": "application/json"}
        )
        assert len(as_json.json()["predictions"]) == 900
        asked = client.post("/predict", json={"model": "m", "dataset": dataset}, headers={"accept": media})
        assert_frame_equal(read(asked.content), model.predict(WIDE_TABLE).frame())
