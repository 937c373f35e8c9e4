"""The Celery app runs on Redis where a broker is set, else on a SQLite file of its own."""

import logging
import os
from typing import Any

from celery import Celery
from kombu.transport import sqlalchemy

from ..settings import Settings

TASK = "tastemix.run"

logger = logging.getLogger(__name__)


def queue_name(queue: str) -> str:
    return f"tastemix.{queue}"


class _TidyChannel(sqlalchemy.Channel):
    def _put(self, queue: str, payload: Any, **kwargs: Any) -> None:
        self._query_all(queue).filter_by(visible=False).delete()  # Kombu keeps consumed messages for ever.
        super()._put(queue, payload, **kwargs)


class EmbeddedTransport(sqlalchemy.Transport):
    Channel = _TidyChannel  # pyright: ignore[reportAssignmentType]
    polling_interval = 0.05  # Kombu would pass a transport option on to SQLAlchemy.


def _forget_other_celery_apps() -> None:
    """Celery prefers variables such as CELERY_BROKER_URL to its settings, and they are meant for another program."""
    for name in list(os.environ):
        if name.startswith("CELERY_"):
            del os.environ[name]


class Broker:
    def __init__(self, settings: Settings) -> None:
        _forget_other_celery_apps()
        self.app = Celery("tastemix", set_as_current=False, fixups=[])  # A fixup would load a Django project.
        self.app.conf.update(
            task_ignore_result=True,
            task_acks_late=True,
            task_publish_retry=False,
            worker_prefetch_multiplier=1,
            worker_enable_remote_control=False,
            worker_hijack_root_logger=False,
            broker_connection_retry_on_startup=True,
            broker_connection_max_retries=None,
        )
        if settings.broker_url:
            timeouts = {"socket_timeout": 1, "socket_connect_timeout": 1}  # A dead broker must not hang the caller.
            options = timeouts | {"visibility_timeout": settings.job_deadline_seconds}
            self.app.conf.update(broker_url=settings.broker_url, broker_transport_options=options)
        else:
            transport = f"{__name__}:{EmbeddedTransport.__name__}"
            self.app.conf.update(broker_url=settings.sqlite_url("broker.sqlite"), broker_transport=transport)

    def publish(self, job: str, queue: str) -> bool:
        """Tell a worker about a queued job. If the broker is down, the sweeper will tell one later."""
        try:
            with self.app.connection_for_write() as connection:
                connection.ensure_connection(max_retries=0)
                self.app.send_task(TASK, args=[job], queue=queue_name(queue), connection=connection)
        except Exception as error:
            logger.warning("Job %s waits for the broker: %s", job, error)
            return False
        return True
