"""A prediction over HTTP beside an empty FastAPI route, and a whole job beside xlogit's fit."""

import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import numpy as np
import orjson
import polars as pl
from fastapi import FastAPI

from tastemix.models import fit
from tastemix.models.serving.engine import joined
from tests.held_out import Spec
from tests.paths import ROOT
from tests.processes import Service, eventually, free_port
from tests.public_data import swissmetro

from ..common import show, timed
from .load import load
from .measuring import alone, typical
from .peers import CASES, theirs
from .shapes import electricity_case

ROUNDS = 9
empty = FastAPI()


@empty.post("/predict")
async def nothing() -> dict[str, int]:
    return {}


@contextmanager
def empty_server() -> Iterator[str]:
    url = f"http://127.0.0.1:{(port := free_port())}"
    options = ["--port", str(port), "--no-access-log", "--log-level", "error", "--no-proxy-headers"]
    process = subprocess.Popen([sys.executable, "-m", "uvicorn", f"{__name__}:empty", *options], cwd=ROOT)
    try:
        eventually(lambda: httpx.post(f"{url}/predict", trust_env=False).is_success)
        yield url
    finally:
        process.terminate()
        process.wait()


def one_row_requests(table: pl.DataFrame) -> list[tuple[str, Any]]:
    rows = table.filter(pl.col("AGE") != 6, pl.col("PURPOSE") != 9).sample(200, seed=0).to_dicts()
    return [("/predict", {"model": "swissmetro", "rows": [row]}) for row in rows]


def jobs(service: Service, table: pl.DataFrame, spec: Spec) -> Iterator[list[str]]:
    (_, peer), _ = alone(theirs, next(iter(CASES)))
    case, client = electricity_case(), service.client
    for label, name, data, written, rows in (
        ("Electricity mixed logit", "electricity", case.table, case.spec(), 4),
        ("Swissmetro MDN-Logit point fit", "swissmetro", table, spec, 1),
    ):
        job, first = (client.upload(data), written, name), data.head(rows).to_dicts()
        seconds = typical(lambda job=job, first=first: client.fit(*job).ask("predict", first))[1]
        yield [label, f"{seconds:.2f}", f"{peer:.1f}", f"1/{peer / seconds:.1f}"]


def predictions(service: Service, table: pl.DataFrame) -> Iterator[list[str]]:
    """The servers take turns, so that a slow spell of the machine falls on them all."""
    requests = one_row_requests(table)
    with empty_server() as url, Service(service.folder, "gateway", processes=2) as two:
        servers = {"Empty FastAPI route": url, "`/predict`": service.url, "With 2 processes": two.url}
        load(two.url, requests, 32, 5)  # until both have started
        rounds = [
            [[load(one, requests, count, 1) for count in (1, 32)] for one in servers.values()] for _ in range(ROUNDS)
        ]
    figures = np.array(rounds)  # round, server, connections, and the fields of `Load`
    assert not figures[..., 3].any()
    latency, rate = figures[:, :, 0, 1], figures[:, :, 1, 0]
    medians = (np.median(values, axis=0) for values in (latency, latency / latency[:, :1], rate, rate / rate[:, :1]))
    for label, *row in zip(servers, *medians, strict=True):
        yield [label, *map(format, row, (".3f", ".2f", ",.0f", ".2f"), strict=True)]


def beside_heavy_queries(service: Service, table: pl.DataFrame) -> Iterator[list[str]]:
    small = one_row_requests(table)[0][1]
    large = pl.concat([table.filter(pl.col("AGE") != 6, pl.col("PURPOSE") != 9)] * 10)
    heavy = {
        "`/elasticities` with intervals": (
            "/elasticities",
            {"dataset": service.client.upload(large), "attribute": "time", "uncertainty": True},
        ),
        "`/predict`, JSON rows": ("/predict", {"rows": large.to_dicts()}),
    }
    for label, (path, body) in heavy.items():
        request = {
            "content": orjson.dumps({"model": "intervals"} | body),
            "headers": {"content-type": "application/json"},
        }
        with ThreadPoolExecutor(4) as pool:
            waits, replies = [], [pool.submit(service.http.post, path, **request) for _ in range(4)]
            while not all(reply.done() for reply in replies):
                waits.append(timed(lambda: service.http.post("/predict", json=small).raise_for_status())[1])
                time.sleep(0.02)
        assert all(reply.result().is_success for reply in replies)
        yield [label, f"{np.median(waits) * 1000:.0f}", f"{max(waits) * 1000:.0f}"]


def simulation_error(table: pl.DataFrame, spec: Spec) -> float:
    """The root mean square distance of served probabilities from those on 65,536 draws."""
    model = fit(table, spec)
    served, engine = model.predict(table[::10], filter=spec["data"]["filter"]), model.engine

    def exact(tasks: np.ndarray) -> list[np.ndarray]:
        return engine.run(("probabilities",), served.choices, tasks, draws=engine.noise(2**16))

    gaps = served.probabilities - joined(exact, np.arange(len(served.choices)), 2**16)[0]
    return float(np.sqrt(np.mean(gaps[served.choices.available] ** 2)))


def main() -> None:
    table, spec = swissmetro()
    point = spec | {"estimation": {"replicates": 0}}
    with TemporaryDirectory() as folder, Service(Path(folder)) as service:
        show(
            "Seconds from POST /jobs to the first prediction",
            ["Job", "Ours", "xlogit's Electricity fit", "Ratio"],
            jobs(service, table, point),
        )
        header = ["Server", "Median ms, 1 connection", "Ratio", "Requests a second, 32 connections", "Ratio"]
        show("One row of the Swissmetro MDN-Logit", header, predictions(service, table))
        service.client.fit(table, spec | {"estimation": {"replicates": 3}}, "intervals")
        header = ["Four at once, of 106,920 rows each", "Median ms", "Longest ms"]
        show("One-row predictions beside heavy queries", header, beside_heavy_queries(service, table))
    print(f"\nServed probabilities are {simulation_error(table, point):.4f} (root mean square) from their limit.")
