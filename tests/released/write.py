"""Freeze what a release stores, with its answers: `python -m tests.released.write`, on the release's commit.

The archive holds the tables, a saved model of each kind, and a service's store on SQLite and on PostgreSQL. Each
question is kept beside its answer, so that the archive alone says what a later release must do.
"""

import json
import shutil
import subprocess
import tarfile
from contextlib import chdir
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from tastemix.models import Model, fit

from ..processes import COMMAND, Service, eventually
from ..servers import Postgres, program
from ..surveys import LONG, TRAITS, long_table, spec, wide_table
from .asking import ask_model, ask_service

WIDE_TABLE = wide_table(people=60).with_columns(weight=1 + pl.col("id") % 3)
LONG_TABLE = long_table(WIDE_TABLE)
TABLES = {
    "wide.csv": WIDE_TABLE,
    "long.csv": LONG_TABLE,
    "few_wide.csv": WIDE_TABLE.filter(pl.col("id") <= 2),
    "few_long.csv": LONG_TABLE.filter(pl.col("id") <= 2),
}
SHARES = {"bus": 0.2, "car": 0.3, "walk": 0.5}
SMALL = {"hidden": [4], "steps": 60}
TIME = {"random": ["b_time"]}
LOGNORMALS = {name: {"distribution": "negative_lognormal"} for name in ("b_time", "b_cost")}
MODELS = {
    "mnl": {"family": "mnl", "shifted": {"b_time": ["income"]}, "wtp_space": "b_cost"},
    "mixed_logit": {"family": "mixed_logit", "random": LOGNORMALS, "correlated": True},
    "latent_class": {"family": "latent_class", "shared": ["b_cost", "asc_car", "asc_walk"]},
    "logit_mixed": {"family": "logit_mixed", "order": 2} | TIME,
    "tastenet": {"family": "tastenet", "random": {"b_time": {"sign": "negative"}}} | SMALL,
    "neural_net": {"family": "neural_net"} | SMALL,
    "mdn_logit": {"family": "mdn_logit", "random": {"b_time": {"sign": "negative"}, "asc_car": {}}} | SMALL,
    "hybrid": {"family": "hybrid", "residual_hidden": [4]} | TIME | SMALL,
    "mapl": {"family": "mapl", "factors": 2} | SMALL,
    "regret": {"family": "mapl", "framework": "regret", "distribution": "fosgerau_mabit", "terms": 4} | SMALL,
}


def fits():
    """Each model's name, its table and its spec."""
    for name, model in MODELS.items():
        estimation = {"replicates": 3} if "steps" in model else {}
        yield name, "wide.csv", spec(characteristics=TRAITS, model=model, estimation=estimation)
    mixed = {"family": "mixed_logit"} | TIME
    yield "unlabelled", "long.csv", {"data": LONG, "utilities": {"*": spec()["utilities"]["*"]}, "model": mixed}
    variables = {"variables": {"hours": "time / 60"}}
    yield "labelled", "long.csv", spec(LONG, variables, {"b_long": "category(income) * hours ** 2"})
    yield "weighted", "wide.csv", spec(data={"weight": "weight", "filter": "age > 25"}, model=mixed)


def questions(table):
    """Each query's name, the rows that it is about (None for the training data), and its options."""
    few = f"few_{table}"
    yield "predict", few, {}
    yield "predict", few, {"uncertainty": True}
    yield "simulate", table, {"seed": 1}
    yield "coefficients", None, {}
    yield "vot", None, {"scale": 60, "uncertainty": True}
    yield "elasticities", few, {"attribute": "time", "uncertainty": True}
    yield "scenario", few, {"changes": {"cost": {"car": "cost + 1"}}, "uncertainty": True}


def write_saved_models():
    for name, table, written in fits():
        fit(table, written, warn=False).save(f"saved/{name}")
    Model.load("saved/mdn_logit", "wide.csv").calibrate(shares=SHARES).save("saved/calibrated")
    Path("spec.json").write_text(json.dumps(spec()))
    subprocess.run([COMMAND, "fit", "wide.csv", "spec.json", "--name", "saved/command"], check=True)

    tables = {name: table for name, table, _ in fits()} | {"calibrated": "wide.csv", "command": "wide.csv"}
    answers = {}
    for name, table in tables.items():
        model = Model.load(f"saved/{name}", table)
        asked = [("parameters", None, {}), ("standalone", f"few_{table}", {}), *questions(table)]
        asked.append(("predict", f"few_{table}", {"history": f"few_{table}"}))
        answered = [{"question": one, "answer": ask_model(model, Path(), *one)} for one in asked]
        answers[name] = {"table": table, "answers": answered}
    Path("saved/answers.json").write_text(json.dumps(answers))


def fill(client):
    """Store one of everything. Returns each version's table."""
    tables = {client.fit(table, written, name).ref: table for name, table, written in fits()}
    tables[client.model("mdn_logit").calibrate(shares=SHARES).ref] = "wide.csv"
    client.model("mdn_logit:2").set_alias("production")
    client.connection.send("DELETE", f"/models/{client.fit('wide.csv', spec(), 'mnl').ref}")

    dataset = client.upload("wide.csv")
    neural = spec(characteristics=TRAITS, model=MODELS["tastenet"], estimation={"replicates": 0})
    tables[client.search(dataset, neural, "searched", trials=2, space={"l1": [1, 2]}).ref] = "wide.csv"
    client.compare(dataset, neural, models={"mnl": {"family": "mnl"}, "mapl": MODELS["mapl"]})
    for form in ("csv", "parquet"):
        client.wait(client.submit(kind="batch", model="mixed_logit", dataset=dataset, format=form)["id"])

    overflowing = spec(model=MODELS["mixed_logit"], fixed={"b_cost.mu": 1000})
    failed = client.submit(name="failed", dataset=dataset, spec=overflowing)["id"]
    eventually(lambda: client.job(failed)["status"] == "failed")
    endless = spec(model={"family": "mdn_logit", "steps": 10**6})
    client.cancel(client.submit(name="cancelled", dataset=dataset, spec=endless)["id"])
    return tables


def requests(client, tables):
    """The path of each request whose reply must last, and its body if it has one."""
    for path in ("/datasets", "/jobs", "/models", "/models/mdn_logit", "/models/mdn_logit@production"):
        yield path, None
    for job in client.listed("/jobs", status="succeeded"):
        yield f"/jobs?parent={job['id']}", None
        if job["kind"] == "batch":
            yield f"/jobs/{job['id']}/output", None
    for ref, table in tables.items():
        yield f"/models/{ref}", None
        yield f"/models/{ref}/onnx?inputs=columns", {"table": f"few_{table}"}
        yield "/predict", {"model": ref, "rows": TABLES[f"few_{table}"].to_dicts()}
        yield "/simulate", {"model": ref, "dataset": client.upload(table), "filter": "id <= 10", "seed": 1}


def write_store(name, **settings):
    folder = Path(name).resolve()
    folder.mkdir()
    with Service(folder, **settings) as server:
        tables = fill(server.client)

    # With no worker, this job is still queued when the service stops.
    with Service(folder, "gateway", **settings) as server:
        body = {"name": "mnl", "dataset": server.client.upload("wide.csv"), "spec": spec(model=MODELS["mixed_logit"])}
        job = server.http.post("/jobs", json=body, headers={"Idempotency-Key": "once"}).json()["id"]
        queued = {"id": job, "body": body, "idempotency_key": "once", "model": "mnl:3"}
        asked = list(requests(server.client, tables))
        answers = [{"question": one, "answer": ask_service(server.http, Path(), *one)} for one in asked]

    def run(*arguments):
        command = [COMMAND, *arguments, "--data-dir", folder / "data"]
        return subprocess.check_output(command, env=server.environment, text=True).strip()

    keys = {scope: run("keys", "create", scope, "--scope", scope) for scope in ("full", "query")}
    keys["revoked"] = run("keys", "create", "revoked", "--scope", "full")
    run("keys", "revoke", "revoked")
    (folder / "answers.json").write_text(json.dumps({"keys": keys, "queued": queued, "answers": answers}))
    for log in folder.glob("*.log"):
        log.unlink()


def anonymous(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main():
    archive = Path(__file__).with_name(f"{version('tastemix')}.tar.xz").resolve()
    if archive.exists():
        raise SystemExit(f"{archive.name} is frozen. Raise the version first.")
    with TemporaryDirectory() as scratch, chdir(scratch), Postgres() as postgres:
        for name, table in TABLES.items():
            table.write_csv(name)
        write_saved_models()
        write_store("sqlite")
        url = postgres.new_database()
        write_store("postgresql", database_url=url)
        dump = [program("pg_dump"), "--no-owner", "--file", "postgresql/dump.sql", url.replace("+psycopg", "")]
        subprocess.run(dump, check=True)
        with tarfile.open("release.tar.xz", "w:xz") as packed:
            for name in (*TABLES, "saved", "sqlite", "postgresql"):
                packed.add(name, filter=anonymous)
        shutil.move("release.tar.xz", archive)


if __name__ == "__main__":
    main()
