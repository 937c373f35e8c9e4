"""Gather what the gateway tells Prometheus."""

import os
from collections.abc import Iterator
from functools import cache
from typing import Any

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from ..services.database import DatabaseDown
from ..services.wiring import Services

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"  # Where several gateway processes keep their counts.
_BUCKETS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30)


class Metrics(Collector):
    def __init__(self, services: Services) -> None:
        self._services = services
        self._registry = CollectorRegistry(auto_describe=False)
        shared = SHARED_FOLDER in os.environ
        seconds = Histogram(
            "tastemix_request_seconds",
            "Requests, and how long they took.",
            ["method", "route", "status", "model"],
            buckets=_BUCKETS,
            registry=None if shared else self._registry,
        )
        self.requests = cache(seconds.labels)
        if shared:
            MultiProcessCollector(self._registry)
        else:
            ProcessCollector(registry=self._registry)
        self._registry.register(self)

    def collect(self) -> Iterator[Any]:
        yield GaugeMetricFamily("tastemix_cached_models", "In this process.", len(self._services.models.loaded()))
        try:
            gauges = [self._jobs(), self._workers()]
        except DatabaseDown:
            database_up = 0
        else:
            database_up = 1
            yield from gauges
        yield GaugeMetricFamily("tastemix_database_up", "Whether the database answers.", database_up)

    def _jobs(self) -> GaugeMetricFamily:
        gauge = GaugeMetricFamily("tastemix_jobs", "Jobs and their parts.", labels=["kind", "status"])
        for kind, status, count in self._services.jobs.counts():
            gauge.add_metric([kind, status], count)
        return gauge

    def _workers(self) -> GaugeMetricFamily:
        gauge = GaugeMetricFamily("tastemix_workers", "Alive.", labels=["queue"])
        alive = self._services.queues.workers()
        for queue in ("cpu", "gpu"):
            gauge.add_metric([queue], alive[queue])
        return gauge

    def exposition(self) -> bytes:
        return generate_latest(self._registry)
