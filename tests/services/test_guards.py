"""Keys, limits and what the gateway tells of itself."""

import asyncio
import gzip
import io
import re
import resource
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor

import httpx
import polars as pl
import psutil
import pyarrow as pa
import xlsxwriter
from prometheus_client.parser import text_string_to_metric_families

from tastemix.api import guard, lanes
from tastemix.api.routes import summaries
from tastemix.models import limits

from ..processes import eventually
from ..surveys import spec, wide_table
from .conftest import CSV, ROWS, on_sqlite, refusal, upload

OPEN = {"GET /health/live", "GET /health/ready"}
QUERIES = {
    f"POST /{name}" for name in ("predict", "simulate", "coefficients", "vot", "wtp", "elasticities", "scenario")
}
QUERIES |= {"GET /metrics", "GET /models", "GET /models/{ref}"}


def bearer(key):
    return {"authorization": f"Bearer {key}"}


@on_sqlite
def test_every_route_needs_the_right_key(client, services, monkeypatch):
    paths = client.get("/openapi.json").json()["paths"]
    routes = [f"{method.upper()} {path}" for path, operations in paths.items() for method in operations]
    assert len(routes) > 25
    keys = {scope: services.keys.create(scope, scope) for scope in ("query", "full")}
    revoked = services.keys.create("old", "full")
    services.keys.revoke("old")
    eventually(lambda: client.get("/jobs").status_code == 401)
    services.keys.refresh()
    monkeypatch.setattr(guard, "REFRESH_SECONDS", 0)

    for route in routes:
        method, path = re.sub(r"{\w+}", "x", route).split()
        callers = [{}, bearer("wrong"), bearer(revoked), {"authorization": keys["full"]}, *map(bearer, keys.values())]
        found = [client.request(method, path, headers=headers).status_code for headers in callers]
        refused = [status if status in (401, 403) else None for status in found]
        assert refused == ([None] * 6 if route in OPEN else [401] * 4 + [None if route in QUERIES else 403, None]), (
            route
        )
    for path in ("/health/live/../../jobs", "/docs/%2e%2e/jobs", "//jobs", "/static-offline-docs/..%2fjobs"):
        assert not client.get(f"http://localhost{path}").is_success
    assert client.get("/docs").is_success
    assert client.get("/jobs", headers=bearer(keys["full"]) | {"host": "tastemix.example.org"}).is_success


def test_keys_are_stored_hashed_work_at_once_and_never_open_the_service_again(client, services, train):
    train()
    key, small = services.keys.create("app", "query"), {"model": "m", "rows": ROWS[:1]}
    assert key[4:] not in str([vars(row) for row in services.keys.all()])
    assert client.post("/predict", json=small, headers=bearer(key)).is_success
    eventually(lambda: client.post("/predict", json=small).status_code == 401)
    services.keys.revoke("app")
    eventually(lambda: client.post("/predict", json=small, headers=bearer(key)).status_code == 401, seconds=2)
    assert refusal(client.post("/predict", json=small)) == (401, "no_key")


@on_sqlite
def test_a_page_on_another_site_cannot_drive_the_service(client):
    assert client.get("/jobs", headers={"origin": "http://localhost", "sec-fetch-site": "same-origin"}).is_success
    for headers in (
        {"origin": "https://example.org"},
        {"origin": "http://localhost:3000"},
        {"origin": "null"},
        {"host": "example.org:8000"},
        {"host": "localhost.example.org"},
        {"sec-fetch-site": "cross-site"},
    ):
        assert refusal(client.post("/datasets", files={"file": CSV}, headers=headers)) == (403, "foreign_origin")


@on_sqlite
def test_a_body_past_the_limit_is_refused_even_unannounced(client, monkeypatch):
    monkeypatch.setattr(guard, "JSON_BYTES", 100)
    for content in (b" " * 101, iter([b" " * 60] * 2)):
        assert refusal(client.post("/predict", content=content)) == (413, "too_large")


@on_sqlite
def test_a_full_queue_answers_429_but_still_knows_its_own_jobs(client, services, dataset):
    services.jobs._most_queued, body = 2, {"name": "m", "dataset": dataset, "spec": spec()}
    replies = [client.post("/jobs", json=body, headers={"idempotency-key": key}) for key in "abca"]
    assert [reply.status_code for reply in replies] == [202, 202, 429, 202]
    assert (refusal(replies[2]), replies[2].headers["retry-after"]) == ((429, "queue_full"), "5")


@on_sqlite
def test_heavy_queries_wait_in_their_own_lane(client, train, monkeypatch):
    train()
    release, real, heavy = threading.Event(), summaries.value_of_time, {"model": "m", "uncertainty": True}
    monkeypatch.setattr(lanes, "HEAVY", 1000)
    monkeypatch.setattr(
        summaries,
        "value_of_time",
        lambda *asked: (
            asked[2].uncertainty and release.wait(60),
            real(*asked[:2], asked[2].model_copy(update={"uncertainty": False})),
        )[1],
    )
    with ThreadPoolExecutor(60) as pool:
        replies = [pool.submit(client.post, "/vot", json=heavy) for _ in range(50)]
        eventually(lambda: sum(reply.done() for reply in replies) == 16)
        assert client.get("/health/ready").is_success
        assert client.post("/predict", json={"model": "m", "rows": ROWS}).is_success
        assert client.post("/vot", json={"model": "m"}).is_success
        release.set()
    assert sorted(reply.result().status_code for reply in replies) == [200] * 34 + [429] * 16


@on_sqlite
def test_the_model_cache_is_bounded_and_keeps_what_is_used(client, train, services):
    services.models._most_models = 2
    for number in range(1, 5):
        train()
        for ref in ("m", f"m:{number}"):
            assert client.post("/predict", json={"model": ref, "rows": ROWS}).is_success
    assert [served.ref for served in services.models.loaded()] == ["m:1", "m:4"]
    services.models._most_megabytes = 0
    services.models.get("m:2")
    assert [served.ref for served in services.models.loaded()] == ["m:2"]


@on_sqlite
def test_metrics_count_by_route_and_model(client, train):
    train()
    for rows in (ROWS, ROWS[:1], ROWS[:1], [{}]):
        reply = client.post("/predict", json={"model": "m", "rows": rows}, headers={"x-request-id": "from-the-caller"})
        assert reply.headers["x-request-id"] == "from-the-caller"
    client.request("BREW", "/coffee")
    samples = {
        (sample.name, *dict(sorted(sample.labels.items())).values()): sample.value
        for family in text_string_to_metric_families(client.get("/metrics").text)
        for sample in family.samples
    }
    count = "tastemix_request_seconds_count"
    assert [samples[count, "POST", "m:1", "/predict", status] for status in ("200", "422")] == [3, 1]
    assert samples[count, "GET", "", "/jobs/{id}", "200"] == samples[count, "other", "", "other", "404"] == 1
    assert (samples["tastemix_jobs", "fit", "succeeded"], samples["tastemix_workers", "gpu"]) == (1, 0)


@on_sqlite
def test_predictions_that_arrive_together_each_get_their_own_answer(client, train, services):
    train(model={"family": "mdn_logit", "steps": 2}, estimation={"replicates": 0})
    model, rows = services.models.get("m").model, wide_table().head(200).to_dicts()

    async def at_once():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(client.app), base_url="http://localhost") as http:
            return await asyncio.gather(*(http.post("/predict", json={"model": "m", "rows": [row]}) for row in rows))

    found = [reply.json()["predictions"][0] for reply in asyncio.run(at_once())]
    assert found == model.predict(rows).records()


def bombs():
    """Small files that would unpack to gigabytes."""
    yield gzip.compress(b"0" * 2**24) * (limits.FILE_BYTES // 2**24 + 1)
    chunk = pa.table({"a": pa.repeat(0, 2**21)})
    with pa.ipc.new_stream(
        stream := io.BytesIO(), chunk.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")
    ) as writer:
        for _ in range(130):
            writer.write(chunk)
    yield stream.getvalue()
    pl.DataFrame({"a": pl.repeat("x" * 2**20, 5000, dtype=pl.Categorical, eager=True)}).write_parquet(
        parquet := io.BytesIO(), statistics=False
    )
    yield parquet.getvalue()
    with xlsxwriter.Workbook(workbook := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["a", "b"])
        sheet.write("XFD1048576", "stray")
    yield workbook.getvalue()
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("xl/worksheets/sheet1.xml", "")
        archive.filelist[0].file_size = 2**31 - 1
    yield packed.getvalue()
    yield b"," * 100_000 + b"\n" + b"a,b\n" * 10_000


def test_input_past_a_limit_is_refused_under_a_memory_cap(start):
    server = start("gateway")
    dataset = upload(server.http, CSV)
    process = psutil.Process(server.process.pid)
    cap = process.memory_info().data + 2**29
    process.rlimit(resource.RLIMIT_DATA, (cap, cap))
    for content in bombs():
        assert refusal(server.http.post("/datasets", files={"file": content})) == (413, "too_large")
    assert refusal(server.http.post("/predict", content=iter([b" " * 2**20] * 65))) == (413, "too_large")
    for sections, status in [
        ({"estimation": {"draws": 10**9}}, 422),
        ({"model": {"family": "mapl", "hidden": [10**6]}}, 422),
        ({"terms": {"b": "-" * 5000 + "time"}}, 422),
        (
            {
                "terms": {"b": "category(bus_id) * time"},
                "data": {"variables": {"bus_id": "id * 10 + trip"}},
                "characteristics": {"bus_id": "category"},
                "model": {"family": "mnl", "shifted": True},
            },
            413,
        ),
    ]:
        assert (
            server.http.post("/jobs", json={"name": "m", "dataset": dataset, "spec": spec(**sections)}).status_code
            == status
        )
    assert server.http.get("/health/ready").is_success
