"""Start and stop the gateway and its worker."""

import logging
import os
import signal
import sys
from tempfile import TemporaryDirectory
from typing import Any

import uvicorn
from alembic.util import CommandError
from pydantic import ValidationError
from sqlalchemy.exc import ArgumentError, DBAPIError

from ..services.errors import UnavailableError
from ..services.logs import configure_logging
from ..services.settings import Settings
from ..services.wiring import Services

_STOP_SECONDS = 10


def migrated(**options: Any) -> Services:
    """Return the services, once their database is up to date. The options override the environment."""
    try:
        services = Services(Settings(**options))
        services.database.migrate()
    except ValidationError as error:
        mistakes = [f"TASTEMIX_{str(mistake['loc'][0]).upper()}: {mistake['msg']}" for mistake in error.errors()]
        sys.exit("\n".join(mistakes))
    except CommandError as error:
        sys.exit(f"The database was written by a newer release of tastemix. Upgrade it. ({error})")
    except ArgumentError:
        sys.exit("TASTEMIX_DATABASE_URL is not like postgresql+psycopg://user@host/name.")
    except UnavailableError as error:
        sys.exit(error.detail)
    except DBAPIError as error:
        sys.exit(f"Cannot use the database: {error.orig}")
    except ImportError as error:
        sys.exit(f"A setting needs a library that is missing. For S3, install tastemix with its extra [s3]. ({error})")
    except OSError as error:
        sys.exit(f"Cannot use the data folder: {error}")
    services.database.engine.dispose()
    return services


def may_listen(services: Services) -> Settings:
    """Return the settings, or exit if they would open the service to others while no key works."""
    if not services.settings.on_loopback and all(key.revoked_at for key in services.keys.all()):
        sys.exit(
            f"Anybody who can reach {services.settings.host} could use the service, so it needs an API key first. "
            "Make one with: tastemix keys create NAME --scope full"
        )
    services.database.engine.dispose()
    return services.settings


def _exit_cleanly(*_: object) -> None:
    sys.exit(0)


def run_gateway(settings: Settings, port: int) -> None:
    configure_logging(settings.log_level)
    logging.getLogger("uvicorn.error").setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, _exit_cleanly)  # Uvicorn raises the signal again once it has shut down.
    with TemporaryDirectory() as counts:
        os.environ.update(settings.environment())
        for stray in ("PROMETHEUS_MULTIPROC_DIR", "prometheus_multiproc_dir"):  # Another program's counts are there.
            os.environ.pop(stray, None)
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
