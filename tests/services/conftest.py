import os
import socket
import time
from uuid import uuid4

import httpx
import pytest
from sqlalchemy import create_engine, make_url, text

from tastemix.services.settings import Settings
from tastemix.services.wiring import Services

from ..conftest import missing
from ..surveys import wide_table

CSV = wide_table().write_csv().encode()


def server_url(kind):
    variable = f"TASTEMIX_TEST_{kind.upper()}"
    return os.environ.get(variable) or missing(f"{variable} does not name a server")


@pytest.fixture
def postgresql():
    """The URL of a new, empty database."""
    url, name = make_url(server_url("postgresql")), f"test_{uuid4().hex}"
    engine = create_engine(url, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.execute(text(f"CREATE DATABASE {name}"))
        yield url.set(database=name).render_as_string(hide_password=False)
        connection.execute(text(f"DROP DATABASE {name} WITH (FORCE)"))
    engine.dispose()


@pytest.fixture(autouse=True)
def _no_settings_from_the_shell(monkeypatch):
    for name in Settings.model_fields:
        monkeypatch.delenv(f"TASTEMIX_{name.upper()}", raising=False)


@pytest.fixture(params=["sqlite", "postgresql"])
def services(request, tmp_path):
    url = request.getfixturevalue("postgresql") if request.param == "postgresql" else None
    services = Services(Settings(data_dir=tmp_path / "data 100%", database_url=url))
    services.database.migrate()
    yield services
    services.database.engine.dispose()


@pytest.fixture
def unused_port():
    """Held by this test, and never listened on."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def eventually(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        try:
            if found := condition():
                return found
        except httpx.TransportError:
            pass
        time.sleep(0.05)
    raise TimeoutError(f"Still false after {seconds} s: {condition}")
