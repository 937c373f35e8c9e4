"""The library's cases again, as uploads and as JSON rows."""

import io
import re

import pandas as pd
import polars as pl
import pytest

from tastemix.models import fit

from ..models.test_inputs import SAME, WIDE_TABLE
from ..models.test_mistakes import FLAGGED, REFUSED
from ..models.test_reading import workbook
from ..surveys import TRAITS, estimates, spec
from .conftest import CSV, finish, on_sqlite, refusal, upload

pytestmark = on_sqlite
SEMICOLONS = CSV.replace(b",", b";").replace(b".", b",")
FILES = {
    "semicolons and decimal commas": SEMICOLONS,
    "tabs, a byte order mark and CRLF": b"\xef\xbb\xbf" + CSV.replace(b",", b"\t").replace(b"\n", b"\r\n"),
    "a title and blank rows": b"Spring survey\n\n" + SEMICOLONS.replace(b"\n2;", b"\n\n2;"),
    "xlsx": workbook([["Spring survey"], WIDE_TABLE.columns, *WIDE_TABLE.rows()]),
}


def as_frame(table):
    return pl.from_pandas(table) if isinstance(table, pd.DataFrame) else pl.DataFrame(table)


def fitted(client, table, written, name="m"):
    job = finish(client, {"name": name, "dataset": upload(client, table), "spec": written})
    return client.get(f"/models/{job['model']}").json()


def test_every_form_gives_the_same_fit_and_the_same_predictions(client):
    clean = fit(WIDE_TABLE, spec())
    logsums = sorted(clean.predict(WIDE_TABLE).logsums)
    for form, (table, written) in (SAME | {form: (content, spec()) for form, content in FILES.items()}).items():
        stored = fitted(client, table if form in FILES else as_frame(table), written)
        found = {name: one["estimate"] for name, one in stored["parameters"].items()}
        assert found == pytest.approx(estimates(clean), rel=1e-6), form
        if form in SAME:
            body = {
                "model": stored["model"],
                "rows": as_frame(table).to_dicts(),
                "filter": written["data"].get("filter"),
            }
            predictions = client.post("/predict", json=body).raise_for_status().json()["predictions"]
            assert sorted(task["logsum"] for task in predictions) == pytest.approx(logsums, abs=1e-5), form


def test_every_mistake_is_refused_by_check_and_by_submit(client):
    for table, written, code, cause in REFUSED:
        table.write_parquet(content := io.BytesIO())
        dataset = upload(client, content.getvalue())
        checked = client.post(f"/datasets/{dataset}/check", json={"spec": written}).json()
        submitted = client.post("/jobs", json={"name": "m", "dataset": dataset, "spec": written})
        assert refusal(submitted) == (422, code)
        assert re.search(cause, submitted.json()["detail"])
        assert checked["errors"] == submitted.json()["errors"]
    assert client.get("/jobs").json()["total"] == 0


def test_every_doubt_reaches_the_job_and_the_version(client):
    for table, written, code in FLAGGED:
        assert code in [notice["code"] for notice in fitted(client, table, written)["warnings"]]


def test_mistakes_in_json_rows_are_named(client):
    written = spec(characteristics=TRAITS, model={"family": "mdn_logit", "steps": 2}, estimation={"replicates": 0})
    fitted(client, CSV, written)
    row = WIDE_TABLE.filter(has_car=1).row(0, named=True)
    for rows, options, cause in [
        ([row | {"bus_time": None}], {}, "'bus_time' is empty in row 1"),
        ([row | {"bus_time": "12 min"}], {}, "not a number"),
        ([row | {"income": "rich"}], {}, "'rich' in row 1, which training never saw"),
        ([row | {"has_car": 2}], {}, "must be 1 or 0"),
        ([{name.replace("bus_time", "bus_tme"): cell for name, cell in row.items()}], {}, "Did you mean 'bus_tme'"),
        ([row], {"weight": "-age"}, "negative in row 1"),
        ([row, row], {}, "task id repeats"),
    ]:
        assert cause in client.post("/predict", json={"model": "m", "rows": rows} | options).json()["detail"]
    far = client.post("/predict", json={"model": "m", "rows": [row | {"age": 400}]}).json()
    assert (len(far["predictions"]), far["warnings"][0]["code"]) == (1, "outside_training_range")
