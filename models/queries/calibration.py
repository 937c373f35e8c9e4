"""Move each alternative's offset until predicted shares meet observed ones."""

from dataclasses import replace
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from .. import limits
from ..data.choices import Choices
from ..data.inputs import Inputs
from ..errors import FitError, some
from ..serving.engine import Engine
from ..serving.population import Population, read_population
from ..spec.labels import label_key
from ..stored.graphs import with_default
from ..stored.manifest import FORMAT_VERSION, Calibration, Manifest, Notice
from .parts.market import Market
from .parts.offsets import solve_offsets
from .parts.scales import mixed_scales
from .parts.targets import MET, attainable_targets

_TOLERANCE = 1e-9  # Both tolerances are on log shares.
_REPLICATE_TOLERANCE = 1e-5
_REPLICATE_TASKS = 5000
_ROUNDING = 1e-12  # Targets that cover every alternative are rescaled, so they sum to 1 within this.


class CalibrateQuery(Population):
    counts_tasks: ClassVar[bool] = True

    shares: dict[str, Annotated[float, Field(ge=0)]] = Field(min_length=1, max_length=limits.ALTERNATIVES)
    """Alternative to its target. Those left out keep their offsets, and share the rest."""


def checked_targets(engine: Engine, table: Any, query: CalibrateQuery) -> tuple[Choices, dict[int, float]]:
    """Return the population, and each target by its alternative's position in the population's grid."""
    choices = read_population(engine, table, query)
    return choices, attainable_targets(choices, query.shares)


def calibrate(engine: Engine, table: Any, query: CalibrateQuery) -> tuple[Manifest, bytes]:
    """Return the manifest and the graph of a copy of the model that meets the targets."""
    choices, target_by_position = checked_targets(engine, table, query)
    names = [choices.grid.names[position] for position in target_by_position]
    targets = np.array(list(target_by_position.values()))

    inputs = _with_alternatives(engine.inputs, names)
    start = _current_offsets(engine.manifest, inputs)
    manifest = engine.manifest.model_copy(
        update={"inputs": inputs, "calibration": None, "format_version": FORMAT_VERSION}, deep=True
    )
    market = Market(
        engine=Engine(manifest, with_default(engine.graph, "offsets", start), engine.replicates, training_table=None),
        choices=replace(choices, inputs=inputs, codes=inputs.codes_in(choices.grid)),
        tasks=np.flatnonzero(choices.weight > 0),
        free=[inputs.codes[label_key(name)] for name in names],
    )

    solution = solve_offsets(market, start, targets, _TOLERANCE)
    _check_met(names, targets, solution.shares_after)
    outside_option = names.index(inputs.outside_option) if inputs.outside_option in names else None
    level = _Level(start, market.free, targets, outside_option)
    offsets = level.fix(solution.offsets)

    calibration = Calibration(
        targets=dict(zip(names, targets, strict=True)),
        before=dict(zip(names, solution.shares_before, strict=True)),
        after=dict(zip(names, solution.shares_after, strict=True)),
        offsets=dict(zip(inputs.alternatives, offsets[:-1], strict=True)),
        weight=choices.weight.sum(),
        weighted_by=choices.tasks.data.weighted_by,
        replicate_offsets=[level.fix(solved).tolist() for solved in _replicate_offsets(market, offsets)],
    )
    warnings = [notice for notice in manifest.warnings if notice.code != "mixed_scales"]
    warnings += Notice.of(mixed_scales(engine, choices))
    return manifest.model_copy(update={"calibration": calibration, "warnings": warnings}), with_default(
        engine.graph, "offsets", offsets
    )


def _with_alternatives(inputs: Inputs, names: list[str]) -> Inputs:
    """List these alternatives too. Until then, a model that takes any alternatives has no code for them."""
    new = [name for name in names if label_key(name) not in inputs.codes]
    return Inputs.model_validate(inputs.model_dump() | {"alternatives": inputs.alternatives + new})


def _current_offsets(manifest: Manifest, inputs: Inputs) -> np.ndarray:
    """Return the offsets of any earlier calibration, and a last one, always 0, for alternatives that are not listed."""
    earlier = {} if manifest.calibration is None else manifest.calibration.offsets
    listed = [earlier.get(name, 0.0) for name in inputs.alternatives]
    return np.array([*listed, 0.0])


def _check_met(names: list[str], targets: np.ndarray, shares: np.ndarray) -> None:
    missed = [name for name, gap in zip(names, shares - targets, strict=True) if abs(gap) > MET]
    if missed:
        detail = f"No offsets meet the targets for {some(missed)}. Check them against what is available together."
        raise FitError("impossible_targets", detail)


class _Level(NamedTuple):
    """The rule for the level of the offsets. Targets that cover every alternative determine only their differences.

    The outside option keeps its offset. Without one, the moves average to 0 when weighted by the targets, which leaves
    any alternative that was not in the calibration an average one. Replicates follow the same rule, or else rounding
    would set their level, and widen the intervals of any task with such an alternative.
    """

    start: np.ndarray
    free: list[int]
    targets: np.ndarray  # [free]
    outside_option: int | None  # Its position in `free`.

    def fix(self, offsets: np.ndarray) -> np.ndarray:
        if 1 - self.targets.sum() > _ROUNDING:
            return offsets
        moves = (offsets - self.start)[self.free]
        shift = self.targets @ moves if self.outside_option is None else moves[self.outside_option]
        fixed = offsets.copy()
        fixed[self.free] -= shift
        return fixed


def _replicate_offsets(market: Market, offsets: np.ndarray) -> list[np.ndarray]:
    """Calibrate each replicate too, on a sample of the tasks, to the shares that the estimates give there."""
    engine = market.engine
    if engine.replicates is None:
        return []
    sample = market
    if len(market.tasks) > _REPLICATE_TASKS:
        tasks = np.random.default_rng(0).choice(market.tasks, _REPLICATE_TASKS, replace=False)
        sample = market._replace(tasks=tasks)
    shares = sample.shares(offsets)
    has_demand = shares > 0  # The sample can miss a rare alternative.
    free = np.array(market.free)[has_demand].tolist()

    solved = []
    for number in range(len(engine.replicates)):
        replicate = sample._replace(engine=engine.replicate(number), free=free)
        solved.append(solve_offsets(replicate, offsets, shares[has_demand], _REPLICATE_TOLERANCE).offsets)
    return solved
