"""What the gateway tells Prometheus."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from ..services.database import DatabaseDown
from ..services.wiring import Services

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"  # where several gateway processes keep their counts
_BUCKETS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30)


class Metrics(Collector):
    def __init__(self, services: Services) -> None:
        self._services, self._registry = services, CollectorRegistry(auto_describe=False)
        shared = SHARED_FOLDER in os.environ
        seconds = Histogram(
            "tastemix_request_seconds",
            "Requests, and how long they took.",
            ["method", "route", "status", "model"],
            buckets=_BUCKETS,
            registry=None if shared else self._registry,
        )
        self.requests = cache(seconds.labels)
        MultiProcessCollector(self._registry) if shared else ProcessCollector(registry=self._registry)
        self._registry.register(self)

    def collect(self) -> Iterator[Any]:
        services, up = self._services, 0
        yield GaugeMetricFamily("tastemix_cached_models", "In this process.", len(services.models.loaded()))
        with suppress(*DatabaseDown):
            jobs = GaugeMetricFamily("tastemix_jobs", "Jobs and their parts.", labels=["kind", "status"])
            for kind, status, count in services.jobs.counts():
                jobs.add_metric([kind, status], count)
            alive, workers = (
                services.queues.workers(),
                GaugeMetricFamily("tastemix_workers", "Alive.", labels=["queue"]),
            )
            for queue in ("cpu", "gpu"):
                workers.add_metric([queue], alive[queue])
            yield from (jobs, workers)
            up = 1
        yield GaugeMetricFamily("tastemix_database_up", "Whether the database answers.", up)

    def exposition(self) -> bytes:
        return generate_latest(self._registry)
