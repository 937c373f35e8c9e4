"""Assemble the gateway."""

import gc
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from starlette.types import ASGIApp

from ..models import preload  # noqa: F401
from ..services.logs import configure_logging
from ..services.repeating import repeat
from ..services.settings import Settings
from ..services.wiring import Services
from .guard import OPEN, REFRESH_SECONDS, Guard
from .lanes import Lanes
from .metrics import Metrics
from .observer import Observer
from .problems import PROBLEM_TYPE, ProblemDocument, handle_errors
from .routes import datasets, health, jobs, models, summaries, tasks
from .shortcut import Shortcut

_PROBLEM = {"description": "An RFC 9457 problem document", "model": ProblemDocument}


def create_app(services: Services) -> FastAPI:
    @asynccontextmanager
    async def following_the_database(_: FastAPI) -> AsyncIterator[None]:
        stopping = threading.Event()
        for refresh in (services.keys.refresh, services.models.refresh):
            repeat(refresh, REFRESH_SECONDS, stopping)
        yield
        stopping.set()

    services.keys.refresh()
    app = FastAPIOffline(
        title="tastemix",
        summary="Learn how tastes are distributed across people from their choices.",
        version=version("tastemix"),
        redoc_url=None,
        responses={"4XX": _PROBLEM, "5XX": _PROBLEM},
        lifespan=following_the_database,
    )
    app.state.services = services
    app.state.metrics = Metrics(services)
    app.state.lanes = Lanes(services.settings.heavy_requests)
    for resource in (tasks, summaries, datasets, jobs, models, health):
        app.include_router(resource.router)
    handle_errors(app)

    build_fastapi_stack = app.build_middleware_stack
    generate_schema = app.openapi

    def build_stack() -> ASGIApp:
        """Put our layers outside FastAPI's own, which the shortcut then never enters."""
        shortcut = Shortcut(build_fastapi_stack(), services.models)
        guard = Guard(shortcut, services.keys)
        return Observer(guard, app.state.metrics)

    app.build_middleware_stack = build_stack
    app.openapi = lambda: _completed(generate_schema())
    return app


def gateway() -> FastAPI:
    """Build the app that each of uvicorn's processes runs."""
    settings = Settings()
    configure_logging(settings.log_level)
    app = create_app(Services(settings))
    gc.freeze()  # Otherwise every full collection would stall all requests to walk the libraries.
    return app


def _completed(schema: dict[str, Any]) -> dict[str, Any]:
    """Add what FastAPI cannot see: the guard's keys, and the media type of errors."""
    schema["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    for path, operations in schema["paths"].items():
        for operation in operations.values():
            operation["security"] = [] if OPEN.fullmatch(path) else [{"key": []}, {}]
            for status in ("4XX", "5XX"):
                error = operation["responses"][status]
                error["content"] = {PROBLEM_TYPE: next(iter(error["content"].values()))}
    return schema
