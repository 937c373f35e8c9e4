"""The Python client and the command, on a real service."""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

from tastemix.cli.main import app
from tastemix.client import Client, ServiceError, TastemixWarning
from tastemix.models import FitError, fit

from ..models.test_mistakes import SEPARATED
from ..processes import Service
from ..surveys import LONG, NESTED, TRAITS, spec, wide_table

TABLE = wide_table()
MIXED = spec(model={"family": "mixed_logit", "random": ["b_time"], "shifted": ["b_time"]}, characteristics=TRAITS)
QUESTIONS = {
    "predict": {"uncertainty": True, "filter": "id < 9"},
    "simulate": {"seed": 1, "task": ["trip"], "person": ["id", "age"]},
    "coefficients": {"by": "income"},
    "vot": {"scale": 60, "uncertainty": True},
    "wtp": {"attribute": "time", "from_": 40, "to": 30},
    "elasticities": {"attribute": "cost", "by": ["income", "age > 40"]},
    "scenario": {"changes": {"cost": {"car": "cost + 1"}}, "by": "income"},
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("service")) as service:
        yield service


@pytest.fixture
def run(tmp_path, monkeypatch):
    """The command, in a folder with a table and its spec."""
    monkeypatch.chdir(tmp_path)
    TABLE.write_csv("survey.csv")
    Path("mixed.json").write_text(json.dumps(MIXED))

    def run(*words, code=0):
        result = CliRunner().invoke(app, list(words), catch_exceptions=False)
        assert result.exit_code == code, result.output
        return json.loads(result.stdout) if "--json" in words else result.output

    return run


def test_a_structure_reaches_every_query(server, tmp_path):
    written = spec() | NESTED
    written["nests"] = written["nests"] | {"slow": written["nests"]["slow"] | {"lambda": "1 / mu"}}
    written["parameters"] = written["parameters"] | {"mu": {"bounds": [1, None]}}
    remote, local = server.client.fit(TABLE, written, "structure"), fit(TABLE, written)
    added = {"add": {"tram": {"like": "bus", "nests": ["road"]}}}
    for question, options in [*QUESTIONS.items(), ("scenario", added)]:
        expected = getattr(local, question)(TABLE, **options).frame()
        assert_frame_equal(getattr(remote, question)(TABLE, **options), expected, rel_tol=1e-4, abs_tol=1e-5)
    assert "z against parent" in remote.summary()
    batch = remote.batch(TABLE, tmp_path / "choices.parquet", query="simulate", seed=1)
    assert_frame_equal(pl.read_parquet(batch), local.simulate(TABLE, seed=1).frame())


@pytest.mark.parametrize("kind", [pl.DataFrame, pd.DataFrame])
def test_every_query_gives_the_librarys_frame_in_the_kind_that_went_in(server, kind):
    table = kind(TABLE.to_dict(as_series=False))
    remote, local = server.client.fit(table, MIXED, "frames"), fit(TABLE, MIXED)
    for question, options in QUESTIONS.items():
        found = getattr(remote, question)(table, **options)
        assert isinstance(found, kind)
        assert_frame_equal(
            pl.DataFrame(found), getattr(local, question)(TABLE, **options).frame(), rel_tol=1e-4, abs_tol=1e-5
        )
    for options in ({"alternatives": ["walk", "bus"]}, {"groups": {"motor": ["bus", "car"], 0: ["walk"]}}):
        found = remote.elasticities(attribute="time", **options)
        assert_frame_equal(pl.DataFrame(found), local.elasticities(attribute="time", **options).frame(), rel_tol=1e-4)
    assert isinstance(remote.vot(), kind)
    assert isinstance(remote.parameters(), kind)
    assert remote.summary().splitlines()[:3] == local.summary().splitlines()[:3]
    history = remote.predict(table[:2], history=table[:6])
    assert history["effective_draws"][0] > 1


def test_errors_and_warnings_carry_the_servers_words(server):
    client = server.client
    with pytest.raises(ServiceError, match="Did you mean 'age'") as refusal:
        client.fit(TABLE, spec(terms={"b": "agee * time"}), "wrong")
    assert (refusal.value.status, refusal.value.code) == (422, "unknown_column")
    lognormal = {"family": "mixed_logit", "random": {"b_time": {"distribution": "negative_lognormal"}}}
    with pytest.raises(FitError, match="not finite at the start"):
        client.fit(TABLE, spec(model=lognormal, start={"b_time.mu": 1000}), "wrong")
    with pytest.warns(TastemixWarning, match="Do not use"):
        model = client.fit(SEPARATED, spec(LONG, terms={"a": "a", "b": "b"}), "doubtful")
    for question in (model.predict, model.vot):
        with pytest.warns(TastemixWarning, match="Do not use"):
            question(SEPARATED)
    with pytest.raises(ServiceError, match="is not name"):
        client.model("../jobs?").vot()


def test_a_lost_reply_never_submits_a_job_twice(server):
    lost = []

    class Proxy(BaseHTTPRequestHandler):
        def do_POST(self):
            content = self.rfile.read(int(self.headers["content-length"]))
            headers = {name: self.headers[name] for name in ("content-type", "idempotency-key")}
            reply = httpx.post(server.url + self.path, content=content, headers=headers, trust_env=False)
            lost.append(reply.json()["id"])
            if len(lost) > 1:  # the first reply never comes, and the second is a proxy's error
                self.send_response(502 if len(lost) == 2 else 202)
                self.end_headers()
                self.wfile.write(reply.content)

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        job = Client(f"127.0.0.1:{proxy.server_port}").submit(
            name="once", dataset=server.client.upload(TABLE), spec=spec()
        )
        proxy.shutdown()
    assert lost == [job["id"]] * 3
    assert server.client.jobs()["name"].to_list().count("once") == 1


@pytest.mark.parametrize("remote", [False, True], ids=["here", "on a server"])
def test_the_commands_from_a_file_to_a_report(run, server, remote, monkeypatch):
    if remote:
        monkeypatch.setenv("TASTEMIX_URL", server.url)
    model, local = "mixed" if remote else "mixed-model", fit(TABLE, MIXED)
    assert "900 choices by 150 people" in run("init", "survey.csv")
    assert run("check", "survey.csv", "survey.yaml", "--json")["tasks"] == 900
    assert "clustered error" in run("fit", "survey.csv", "mixed.json")
    found = run("vot", model, "--scale", "60", "--by", "income", "--json")
    assert found["overall"]["median"] == pytest.approx(local.vot(scale=60).overall.median, rel=1e-3)
    assert "median low" in run("vot", model, "--uncertainty", "--data", "survey.csv")
    assert "880 more" in run("predict", model, "survey.csv")
    run("predict", model, "survey.csv", "-o", "out.csv")
    assert_frame_equal(pl.read_csv("out.csv"), pl.DataFrame(run("predict", model, "survey.csv", "--json")))
    run("report", model)
    assert "<svg" in Path("report.html").read_text()
    Path("quick.json").write_text(json.dumps(spec(model={"family": "mapl", "steps": 5}, estimation={"replicates": 0})))
    assert "The best on test people" in run(
        "compare", "survey.csv", "quick.json", "--family", "mnl", "--family", "mapl"
    )
    if remote:
        assert "succeeded" in run("jobs")
        run("models", "mixed:1", "--alias", "live")
        assert "default, live" in run("models")
        assert "b_time.sigma" in run("models", "mixed@live")
        assert run("jobs", run("jobs", "--json")[0]["id"], "--wait", "--json")["kind"] == "compare"


def test_exit_codes_and_nothing_overwritten(run, unused_port):
    run("init", "survey.csv")
    run("fit", "survey.csv", "survey.yaml")
    Path("precious").mkdir()
    Path("precious/thesis.tex").touch()
    for words in (
        ["init", "survey.csv"],
        ["init", "survey.csv", "-o", "survey.csv", "--replace"],
        ["fit", "survey.csv", "survey.yaml"],
        ["fit", "survey.csv", "survey.yaml", "--name", "precious", "--replace"],
        ["predict", "survey-model", "survey.csv", "-o", "survey.csv", "--replace"],
    ):
        assert run(*words, "--json", code=1)["code"] == "exists"
    run("fit", "survey.csv", "mixed.json", "--name", "survey-model", "--replace")

    TABLE.with_columns(bus_time=pl.lit("\x1b[2J")).write_csv("survey.csv")
    assert "\\x1b[2J" in run("check", "survey.csv", "survey.yaml", code=1)
    assert "has moved or changed" in run("vot", "survey-model", code=1)
    run("fit", "nowhere.csv", "survey.yaml", code=2)
    SEPARATED.write_csv("separated.csv")
    Path("separated.json").write_text(json.dumps(spec(LONG, terms={"a": "a", "b": "b"})))
    assert "NOT A CLEAN FIT" in run("fit", "separated.csv", "separated.json", code=3)
    assert "Is 'tastemix serve' running?" in run("jobs", "--server", f"127.0.0.1:{unused_port}", code=4)


def test_keys_are_made_listed_and_revoked(run):
    assert run("keys", "create", "app").startswith("tmx_")
    run("keys", "create", "app", code=1)
    assert [(key["name"], key["scope"]) for key in run("keys", "list", "--json")] == [("app", "query")]
    run("keys", "revoke", "app")
    assert run("keys", "list", "--json") == []


def test_help_and_the_client_load_neither_torch_nor_the_server():
    script = """
import sys, tastemix.client
from tastemix.cli.main import app
app(["--help"], standalone_mode=False)
heavy = {"torch", "onnxruntime", "fastapi", "sqlalchemy", "celery", "uvicorn", "tastemix.api", "tastemix.services"}
assert not heavy & sys.modules.keys(), heavy & sys.modules.keys()
"""
    assert b"init" in subprocess.run([sys.executable, "-c", script], check=True, stdout=subprocess.PIPE).stdout
