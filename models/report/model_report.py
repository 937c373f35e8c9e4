"""One model's report."""

from typing import Any

from ..errors import TooLargeError
from ..queries.coefficients import CoefficientsQuery, coefficients
from ..queries.elasticities import ElasticitiesQuery, elasticities
from ..queries.parts.focus import Focus
from ..queries.vot import VotQuery, value_of_time
from ..serving.engine import Engine
from ..spec.expressions import quote
from . import charts
from .page import render

_MOST_CHARTS = 12
_MOST_GROUPS = 12
_MOST_ALTERNATIVES = 12


def model_report(engine: Engine, focus: Focus, title: str | None) -> str:
    manifest, attributes = engine.manifest, list(engine.capabilities.sensitivities)
    uncertainty = {"uncertainty": manifest.uncertainty is not None}
    tastes = (
        coefficients(engine, None, CoefficientsQuery.read(uncertainty))
        if engine.capabilities.coefficients or attributes
        else None
    )
    varying = {name: one for name, one in (tastes.coefficients if tastes else {}).items() if one.histogram}
    options = focus.vot_options(attributes)
    vot = value_of_time(engine, None, VotQuery.read(options | uncertainty)) if options else None

    by_group = []
    for name, cut in list(_cuts(engine).items())[:_MOST_CHARTS]:
        if options:
            found = value_of_time(engine, None, VotQuery.read(options | {"by": [cut]})).segments
            by_group.append(charts.boxes(f"Value of time by {name}", {_level(one.group): one.overall for one in found}))
        elif first := next(iter(varying), None):
            found = coefficients(engine, None, CoefficientsQuery.read({"by": [cut]})).segments
            by_group.append(
                charts.boxes(f"{first} by {name}", {_level(one.group): one.coefficients[first] for one in found})
            )

    try:
        asked = ({"attribute": name} | uncertainty for name in focus.elasticity_attributes(attributes))
        responses = [elasticities(engine, None, ElasticitiesQuery.read(query)) for query in asked]
    except TooLargeError:
        responses = []
    diagnostics, overall = manifest.diagnostics, vot.overall if vot else None
    return render(
        "model.html",
        title=title or manifest.spec.model.family,
        manifest=manifest,
        warnings=list({notice.detail: notice for notice in manifest.warnings + (vot.warnings if vot else [])}.values()),
        curve=charts.training_curve(diagnostics.curve, diagnostics.best_step) if diagnostics.best_step else None,
        tastes=tastes,
        densities=[
            charts.density(name, one.histogram, one.median)
            for name, one in list(varying.items())[:_MOST_CHARTS]
            if one.histogram
        ],
        vot=vot,
        vot_density=charts.density("Value of time across people", overall.histogram, overall.median, 8.6)
        if overall and overall.histogram
        else None,
        by_group=by_group,
        elasticities=responses,
        most_alternatives=_MOST_ALTERNATIVES,
    )


def _cuts(engine: Engine) -> dict[str, Any]:
    """How to group people by each characteristic: by level, or in quarters."""
    cuts: dict[str, Any] = {}
    for column in engine.inputs.context:
        if column.characteristic and len(column.levels or []) <= _MOST_GROUPS:
            cuts[column.name] = quote(column.name) if column.levels else {"column": column.name, "bins": 4}
    return cuts


def _level(group: dict[str, Any]) -> str:
    return str(next(iter(group.values())))
