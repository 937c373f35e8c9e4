"""Start and stop the gateway and its worker."""

import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import uvicorn
from alembic.util import CommandError
from pydantic import ValidationError
from sqlalchemy.exc import DBAPIError

from ..api.app import create_app
from ..services.settings import Settings
from ..services.wiring import Services
from ..worker.processes import configure_logging, spawn

_STOP_SECONDS = 10


def migrated(data_dir: Path | None) -> Settings:
    """The settings, once their database is up to date."""
    try:
        settings = Settings() if data_dir is None else Settings(data_dir=data_dir)
        database = Services(settings).database
        database.migrate()
    except ValidationError as error:
        sys.exit("\n".join(f"TASTEMIX_{str(one['loc'][0]).upper()}: {one['msg']}" for one in error.errors()))
    except CommandError as error:
        sys.exit(f"The database was written by a newer release of tastemix. Upgrade it. ({error})")
    except DBAPIError as error:
        sys.exit(f"Cannot use the database: {error.orig}")
    except OSError as error:
        sys.exit(f"Cannot use the data folder: {error}")
    database.engine.dispose()
    return settings


def run_gateway(settings: Settings, port: int) -> None:
    configure_logging()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # uvicorn raises it again once it has shut down
    app = create_app(Services(settings))
    uvicorn.run(app, host="127.0.0.1", port=port, access_log=False, timeout_graceful_shutdown=_STOP_SECONDS)


@contextmanager
def supervised_worker(settings: Settings) -> Iterator[None]:
    """Keep a worker alive for the length of the block."""
    stopping = threading.Event()

    def supervise() -> None:
        while not stopping.is_set():
            worker = spawn("tastemix.worker.main", settings)
            while not stopping.wait(1) and worker.poll() is None:
                pass
            try:
                worker.communicate(timeout=_STOP_SECONDS)  # closes its input, which stops it
            except subprocess.TimeoutExpired:
                worker.kill()
                worker.wait()

    supervisor = threading.Thread(target=supervise)
    supervisor.start()
    try:
        yield
    finally:
        stopping.set()
        supervisor.join()
