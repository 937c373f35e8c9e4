"""Assemble the gateway."""

from importlib.metadata import version

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from ..services.wiring import Services
from .guard import Guard
from .problems import ProblemDocument, handle_errors
from .routes import datasets, health, jobs, models, queries

_PROBLEM = {"description": "An RFC 9457 problem document", "model": ProblemDocument}


def create_app(services: Services) -> FastAPI:
    app = FastAPIOffline(
        title="tastemix",
        summary="Learn how tastes are distributed across people from their choices.",
        version=version("tastemix"),
        redoc_url=None,
        responses={"4XX": _PROBLEM},
    )
    app.state.services = services
    for resource in (queries, datasets, jobs, models, health):
        app.include_router(resource.router)
    handle_errors(app)
    app.add_middleware(Guard)
    return app
