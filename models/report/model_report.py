"""Ask a model about its training data, and lay the answers out as one page."""

from typing import Any, NamedTuple

from markupsafe import Markup

from ..display.text import simulation_error, wtp_space_note
from ..queries.coefficients import CoefficientsAnswer, CoefficientsQuery, coefficients
from ..queries.elasticities import ElasticitiesAnswer, ElasticitiesQuery, elasticities
from ..queries.parts.answer import Answer
from ..queries.parts.focus import Focus
from ..queries.parts.groups import alternatives_with
from ..queries.vot import RatioAnswer, VotQuery, value_of_time
from ..serving.engine import Engine
from ..serving.population import Rows, listed_alternatives, read_population
from ..spec.expressions import quote
from ..stored.manifest import Manifest, Notice
from . import charts
from .page import render

_MOST_CHARTS = 12
_MOST_GROUPS = 12
_MOST_ALTERNATIVES = 12

Grouping = str | dict[str, Any]  # One entry of a query's `by`.


class _Shown(NamedTuple):
    """The alternatives that the page has room for. Only those are asked about."""

    in_elasticities: list[str]
    in_vot: list[str]  # Some weight has these available.
    is_partial: bool


def model_report(engine: Engine, focus: Focus, title: str | None) -> str:
    manifest = engine.manifest
    attributes = list(engine.capabilities.sensitivities)
    uncertainty = {"uncertainty": manifest.uncertainty is not None, "level": focus.level}

    shown = _shown(engine) if attributes else _Shown([], [], is_partial=False)

    tastes = None
    if engine.capabilities.coefficients or attributes:
        tastes = coefficients(engine, None, CoefficientsQuery.read(uncertainty))

    vot_options = focus.vot_options(attributes)
    if vot_options:
        vot = value_of_time(engine, None, VotQuery.read(vot_options | uncertainty | {"alternatives": shown.in_vot}))
        by_group = _vot_by_group(engine, vot_options)
    else:
        vot = None
        by_group = _taste_by_group(engine, tastes)

    by_attribute = _elasticities(engine, focus.elasticity_attributes(attributes), shown, uncertainty)
    wtp_cost = getattr(manifest.spec.model, "wtp_space", None)
    return render(
        "model.html",
        title=title or manifest.spec.model.family,
        manifest=manifest,
        level=focus.level,
        wtp_space_note=wtp_space_note(wtp_cost) if wtp_cost else None,
        warnings=_warnings(manifest, [vot, *by_attribute]),
        simulation_error=_simulation_error(manifest),
        curve=_training_curve(manifest),
        tastes=tastes,
        densities=_taste_densities(tastes),
        vot=vot,
        vot_density=_vot_density(vot),
        by_group=by_group,
        elasticities=by_attribute,
        is_partial=shown.is_partial,
    )


def _shown(engine: Engine) -> _Shown:
    """Take the first few alternatives, or none where there are too many to list, as with an id in every row."""
    choices = read_population(engine, None, Rows())
    listed = list(listed_alternatives(choices))
    offered = alternatives_with(choices, choices.weight[:, None] * choices.available) if listed else []
    return _Shown(listed[:_MOST_ALTERNATIVES], offered[:_MOST_ALTERNATIVES], len(listed) > _MOST_ALTERNATIVES)


def _warnings(manifest: Manifest, answers: list[Answer | None]) -> list[Notice]:
    """List the warnings of the fit and of the answers, each once."""
    notices = list(manifest.warnings)
    for answer in filter(None, answers):
        notices += answer.warnings
    by_detail = {notice.detail: notice for notice in notices}
    return list(by_detail.values())


def _simulation_error(manifest: Manifest) -> str | None:
    error = manifest.diagnostics.simulation_error
    draws = manifest.diagnostics.draws
    return simulation_error(error.model_dump(), draws) if error and draws else None


def _training_curve(manifest: Manifest) -> Markup | None:
    diagnostics = manifest.diagnostics
    if not diagnostics.best_step:
        return None
    return charts.training_curve(diagnostics.curve, diagnostics.best_step)


def _taste_densities(tastes: CoefficientsAnswer | None) -> list[Markup]:
    """Draw the coefficients that vary across people. Only those have a histogram."""
    if tastes is None:
        return []
    densities = []
    for name, spread in tastes.coefficients.items():
        if spread.histogram and len(densities) < _MOST_CHARTS:
            densities.append(charts.density(name, spread.histogram, spread.median))
    return densities


def _vot_density(vot: RatioAnswer | None) -> Markup | None:
    if vot is None or vot.overall.histogram is None:
        return None
    title = "Value of time across people"
    return charts.density(title, vot.overall.histogram, vot.overall.median, width=charts.FULL_WIDTH)


def _vot_by_group(engine: Engine, vot_options: dict[str, Any]) -> list[Markup]:
    """Draw the value of time against each characteristic."""
    boxes = []
    for characteristic, grouping in _groupings(engine):
        answer = value_of_time(engine, None, VotQuery.read(vot_options | {"by": [grouping], "alternatives": []}))
        spreads = {_label(segment.group): segment.overall for segment in answer.segments}
        boxes.append(charts.boxes(f"Value of time by {characteristic}", spreads))
    return boxes


def _taste_by_group(engine: Engine, tastes: CoefficientsAnswer | None) -> list[Markup]:
    """Draw the first coefficient that varies across people against each characteristic."""
    if tastes is None:
        return []
    varying = [name for name, spread in tastes.coefficients.items() if spread.histogram]
    if not varying:
        return []
    coefficient = varying[0]
    boxes = []
    for characteristic, grouping in _groupings(engine):
        answer = coefficients(engine, None, CoefficientsQuery.read({"by": [grouping]}))
        spreads = {_label(segment.group): segment.coefficients[coefficient] for segment in answer.segments}
        boxes.append(charts.boxes(f"{coefficient} by {characteristic}", spreads))
    return boxes


def _groupings(engine: Engine) -> list[tuple[str, Grouping]]:
    """Say how to group people by each characteristic: a category by its levels, and a number in quarters."""
    groupings: dict[str, Grouping] = {}
    for column in engine.inputs.context:
        if not column.characteristic:
            continue
        if not column.levels:
            groupings[column.name] = {"column": column.name, "bins": 4}
        elif len(column.levels) <= _MOST_GROUPS:
            groupings[column.name] = quote(column.name)
    return list(groupings.items())[:_MOST_CHARTS]


def _label(group: dict[str, Any]) -> str:
    (level,) = group.values()
    return str(level)


def _elasticities(
    engine: Engine, attributes: list[str], shown: _Shown, uncertainty: dict[str, Any]
) -> list[ElasticitiesAnswer]:
    if not shown.in_elasticities:
        return []
    options = uncertainty | {"alternatives": shown.in_elasticities}
    return [elasticities(engine, None, ElasticitiesQuery.read(options | {"attribute": name})) for name in attributes]
