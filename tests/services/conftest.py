import socket

import pytest
from fastapi.testclient import TestClient

from tastemix.api.app import create_app
from tastemix.services.handlers.run import run_job
from tastemix.services.jobs.leases import Lease
from tastemix.services.jobs.sweep import publish_due
from tastemix.services.settings import Settings
from tastemix.services.wiring import Services

from ..processes import Service
from ..surveys import spec, wide_table

CSV = wide_table().write_csv().encode()
ROWS = wide_table().head(3).drop("mode").to_dicts()
on_sqlite = pytest.mark.parametrize("services", ["sqlite"], indirect=True)


@pytest.fixture(params=["sqlite", "postgresql"])
def services(request, tmp_path):
    url = request.getfixturevalue("postgres").new_database() if request.param == "postgresql" else None
    services = Services(Settings(data_dir=tmp_path / "data 100%", database_url=url))
    services.database.migrate()
    yield services
    services.database.engine.dispose()


@pytest.fixture
def client(services):
    """The gateway in this process."""
    with TestClient(create_app(services), base_url="http://localhost") as client:
        yield client


@pytest.fixture
def dataset(client):
    return upload(client, CSV)


@pytest.fixture
def train(client, dataset):
    return lambda **sections: finish(client, {"name": "m", "dataset": dataset, "spec": spec(**sections)})


@pytest.fixture
def start(tmp_path):
    """Starts the command's servers as processes."""
    started = []

    def start(role="serve", wait=True, **settings):
        started.append(Service(tmp_path, role, **settings))
        return started[-1].start(wait)

    yield start
    for service in started:
        if service.process.poll() is None:
            service.process.kill()
            service.process.wait()


@pytest.fixture
def unused_port():
    """Held by this test, and never listened on."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def upload(client, table):
    content = table if isinstance(table, bytes) else table.write_csv().encode()
    return client.post("/datasets", files={"file": ("survey.csv", content)}).raise_for_status().json()["id"]


def work_through(services, queue):
    """As one worker with one slot would."""
    while queue:
        if lease := Lease.claim(services.database, queue.pop(0), 60):
            run_job(services, lease)
        publish_due(services.database, lambda job: queue.append(job) or True)


def finish(client, body):
    reply = client.post("/jobs", json=body)
    assert reply.status_code == 202, reply.text
    work_through(client.app.state.services, [reply.json()["id"]])
    return client.get(reply.headers["location"]).json()


def refusal(reply):
    assert reply.headers["content-type"] == "application/problem+json", reply.text
    assert reply.json()["status"] == reply.status_code
    return reply.status_code, reply.json()["code"]
