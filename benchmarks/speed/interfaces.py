"""Every query and kind of job through every interface, at three sizes, and every family through each."""

import json
import subprocess
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

from tastemix import models
from tests.processes import COMMAND, Service

from ..common import show, timed
from .batches import finished
from .families import MODELS, spec_for
from .queries import CHOICES, QUERIES, SHARES, SIZES
from .shapes import generated

SEARCH = {"trials": 2}
FAMILIES = {"models": {"mnl": {"family": "mnl"}, "mapl": {"family": "mapl"}}}

Ways = list[Callable[[], Any] | None]  # library, command, client, HTTP


def ways(service: Service, family: str, choices: int) -> Iterator[tuple[str, Ways]]:
    client, http, folder = service.client, service.http, Path(mkdtemp(dir=service.folder))
    name = f"{family}{choices}"
    table, spec = generated(choices // 10).table, spec_for(family)
    table.write_csv(folder / "table.csv")
    (folder / "spec.json").write_text(json.dumps(spec))

    def command(*words: str) -> Callable[[], Any]:
        return partial(subprocess.run, [COMMAND, *words], cwd=folder, capture_output=True, check=True)

    def post(path: str, **request: Any) -> Any:
        return http.post(path, **request).raise_for_status()

    def job(**body: Any) -> Callable[[], Any]:
        return lambda: finished(service, post("/jobs", json=body).json()["id"])

    csv, files = (folder / "table.csv").read_bytes(), ("table.csv", "spec.json")
    yield (
        "read or upload",
        [
            partial(models.read_table, csv),
            None,
            partial(client.upload, table),
            partial(post, "/datasets", files={"file": csv}),
        ],
    )
    dataset, fitted = client.upload(table), []
    training = {"name": name, "dataset": dataset, "spec": spec}
    yield (
        "check",
        [
            partial(models.check, table, spec),
            command("check", *files),
            partial(client.check, table, spec),
            partial(post, f"/datasets/{dataset}/check", json={"spec": spec}),
        ],
    )
    yield (
        "fit",
        [
            lambda: fitted.append(models.fit(table, spec)),
            command("fit", *files, "--name", name),
            partial(client.fit, table, spec, name),
            job(**training),
        ],
    )
    model, remote = fitted[0], client.model(name)
    commands = {"predict": command("predict", name, "table.csv", "-o", f"{name}.csv"), "vot": command("vot", name)}
    for query, options in QUERIES.items():
        own, body = [table] * (query in ("predict", "simulate")), {"model": name, "dataset": dataset} | options
        in_library = partial(getattr(model, query), table, **options)
        yield (
            query,
            [
                lambda ask=in_library: ask().frame(),
                commands.get(query),
                partial(getattr(remote, query), *own, **options),
                partial(post, f"/{query}", json=body),
            ],
        )
    yield (
        "report",
        [
            model.report,
            command("report", name, "--replace"),
            remote.report,
            lambda: http.get(f"/models/{name}/report").raise_for_status(),
        ],
    )
    yield (
        "calibrate",
        [
            partial(model.calibrate, **SHARES),
            None,
            partial(remote.calibrate, **SHARES),
            job(kind="calibrate", model=name, **SHARES),
        ],
    )
    yield (
        "batch",
        [
            None,
            None,
            partial(remote.batch, dataset, folder / "batch.parquet"),
            job(kind="batch", model=name, dataset=dataset),
        ],
    )
    yield (
        "search, 2 trials",
        [
            partial(models.search, table, spec, **SEARCH),
            None,
            partial(client.search, table, spec, name, **SEARCH),
            job(kind="search", **training, **SEARCH),
        ],
    )
    yield (
        "compare, 2 models",
        [
            partial(models.compare, table, spec, **FAMILIES),
            command("compare", *files, "--family", "mnl", "--family", "mapl"),
            partial(client.compare, table, spec, **FAMILIES),
            job(kind="compare", **training, **FAMILIES),
        ],
    )


def seconds(works: Ways) -> list[str | None]:
    return [work and f"{timed(work)[1]:.2f}" for work in works]


def by_work(service: Service) -> Iterator[list[str]]:
    for same in zip(*(ways(service, "mdn_logit", choices) for choices in CHOICES), strict=True):
        sizes = [seconds(works) for _, works in same]
        yield [same[0][0], *(" / ".join(filter(None, way)) for way in zip(*sizes, strict=True))]


def by_family(service: Service) -> Iterator[list[str]]:
    for family in MODELS:
        wanted = takewhile(lambda way: way[0] != "wtp", ways(service, family, CHOICES[1]))
        works = [seconds(works) for label, works in wanted if label in ("fit", "predict", "vot")]
        yield [family, *(" / ".join(filter(None, way)) for way in zip(*works, strict=True))]


def main() -> None:
    warnings.simplefilter("ignore", models.TastemixWarning)
    with TemporaryDirectory() as folder, Service(Path(folder)) as service:
        for warm in (models.fit, partial(service.client.fit, name="warm")):
            warm(generated(50).table, spec_for("mdn_logit"))
        header = ["Library", "Command", "Client", "HTTP"]
        show(f"Seconds for MDN-Logit with {SIZES} choices", ["Work", *header], by_work(service))
        show(f"Seconds to fit / predict / vot with {CHOICES[1]:,} choices", ["Family", *header], by_family(service))
