"""Ten minutes of mixed queries on 64 connections while the worker fits, with the gateway's memory each minute."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.processes import Service
from tests.public_data import swissmetro

from .common import show
from .speed.load import load
from .speed.serving import one_row_requests

MINUTES = 10


def minutes(service: Service) -> Iterator[list[str]]:
    (table, spec), client = swissmetro(), service.client
    spec |= {"estimation": {"replicates": 0}}
    client.fit(table, spec, "swissmetro")
    requests = one_row_requests(table)
    several = {"model": "swissmetro", "rows": [body["rows"][0] for _, body in requests[:30]]}
    requests += [("/predict", several), ("/vot", several), ("/scenario", several | {"changes": {"cost": "cost + 1"}})]
    endless = spec | {"model": spec["model"] | {"steps": 10**6}}
    job = client.submit(name="endless", dataset=client.upload(table), spec=endless)["id"]
    for minute in range(1, MINUTES + 1):
        found, memory = load(service.url, requests, 64, 60), service.process.memory_info().rss / 2**20
        figures = found.per_second, found.median, found.slowest_percent, found.errors, memory
        yield [str(minute), *(f"{figure:,.0f}" for figure in figures), client.job(job)["stage"]]


if __name__ == "__main__":
    with TemporaryDirectory() as folder, Service(Path(folder)) as service:
        header = ["Minute", "Requests a second", "Median ms", "99th percentile", "Errors", "Gateway MiB", "The fit"]
        show("Soak", header, minutes(service))
