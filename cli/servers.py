"""Start and stop the gateway and its worker."""

import logging
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any

import uvicorn
from alembic.util import CommandError
from pydantic import ValidationError
from sqlalchemy.exc import ArgumentError, DBAPIError

from ..services.logs import configure_logging
from ..services.settings import Settings
from ..services.wiring import Services
from ..worker.processes import spawn

_STOP_SECONDS = 10


def migrated(**options: Any) -> Services:
    """The services, once their database is up to date. The options override the environment."""
    try:
        services = Services(Settings(**options))
        services.database.migrate()
    except ValidationError as error:
        sys.exit("\n".join(f"TASTEMIX_{str(one['loc'][0]).upper()}: {one['msg']}" for one in error.errors()))
    except CommandError as error:
        sys.exit(f"The database was written by a newer release of tastemix. Upgrade it. ({error})")
    except ArgumentError:
        sys.exit("TASTEMIX_DATABASE_URL is not like postgresql+psycopg://user@host/name.")
    except DBAPIError as error:
        sys.exit(f"Cannot use the database: {error.orig}")
    except ImportError as error:
        sys.exit(f"A setting needs a library that is missing. For S3, install tastemix with its extra [s3]. ({error})")
    except OSError as error:
        sys.exit(f"Cannot use the data folder: {error}")
    services.database.engine.dispose()
    return services


def may_listen(services: Services) -> Settings:
    if not services.settings.on_loopback and all(key.revoked_at for key in services.keys.all()):
        sys.exit(
            f"Anybody who can reach {services.settings.host} could use the service, so it needs an API key first. "
            "Make one with: tastemix keys create NAME --scope full"
        )
    services.database.engine.dispose()
    return services.settings


def run_gateway(settings: Settings, port: int) -> None:
    configure_logging(settings.log_level)
    logging.getLogger("uvicorn.error").setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # uvicorn raises it again once it has shut down
    with TemporaryDirectory() as counts:
        os.environ.update(settings.environment())
        if settings.processes > 1:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = counts
        uvicorn.run(
            "tastemix.api.app:gateway",
            factory=True,
            host=settings.host,
            port=port,
            workers=settings.processes,
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=_STOP_SECONDS,
            timeout_worker_healthcheck=60,
        )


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
