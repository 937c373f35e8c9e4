"""Move each alternative's offset until predicted shares meet observed ones."""

from dataclasses import replace
from functools import lru_cache
from itertools import chain, combinations, islice
from typing import Annotated, Any

import numpy as np
import scipy
from pydantic import Field

from .. import limits
from ..data.choices import Choices
from ..data.inputs import Inputs
from ..errors import FitError, InputError, some
from ..serving.engine import Engine, in_chunks
from ..serving.population import Population, distinct_rows, read_population
from ..spec.labels import label_key
from ..stored.graphs import with_default
from ..stored.manifest import FORMAT_VERSION, Calibration, Manifest
from .parts.substitution import diversion_matrix

_SUM_TOLERANCE = 5e-5
_MET = 1e-6
_MOST_EVALUATIONS = 60
_MOST_GROUPS = 5000  # of alternatives, to check against their availability
_REPLICATE_TASKS = 5000


class CalibrateQuery(Population):
    shares: dict[str, Annotated[float, Field(ge=0)]] = Field(min_length=1, max_length=limits.ALTERNATIVES)
    """Alternative to its target. Those left out keep their offsets, and share the rest."""


def checked_targets(engine: Engine, table: Any, query: CalibrateQuery) -> tuple[Choices, dict[int, float]]:
    """The population, and each target by its code in the population's grid."""
    choices = read_population(engine, table, query)
    grid = choices.grid
    targets = {grid.code_of(name, "shares"): share for name, share in query.shares.items()}
    if len(targets) < len(query.shares):
        raise InputError("invalid_field", "shares: one alternative is named twice.")
    offered = grid.by_alternative(choices.weight[:, None] * choices.available) > 0
    total, complete = sum(targets.values()), set(np.flatnonzero(offered)) <= targets.keys()
    if abs(total - 1) > _SUM_TOLERANCE if complete else total >= 1:
        wanted = "to 1" if complete else "to less than 1, to leave some for the alternatives that are not named"
        raise InputError("impossible_targets", f"shares: they sum to {total:.6g}, and must sum {wanted}.")
    targets = {code: share / total if complete else share for code, share in targets.items()}
    _check_availability(choices, targets)
    return choices, {code: share for code, share in targets.items() if offered[code]}


def _check_availability(choices: Choices, targets: dict[int, float]) -> None:
    """Any group's share lies strictly between that of its captives and that of all who can choose it."""
    grid, rest = choices.grid, len(targets)
    position = np.full(len(grid.names), rest)
    position[list(targets)] = range(rest)
    offers = np.where(choices.available, position[grid.alternative], -1)
    examples, kinds = distinct_rows(offers.astype(float))
    offers, weight = offers[examples], np.bincount(kinds, choices.weight) / choices.weight.sum()
    shares = list(targets.values())
    sizes = range(1, rest // 2 + 2)
    for group in islice(chain.from_iterable(combinations(range(rest), size) for size in sizes), _MOST_GROUPS):
        inside = np.isin(offers, group)
        low, high = weight[(inside | (offers < 0)).all(axis=1)].sum(), weight[inside.any(axis=1)].sum()
        target = sum(shares[member] for member in group)
        if low + 1e-12 < target < high - 1e-12 or max(abs(target - low), abs(target - high)) < _MET:
            continue
        names = " or ".join(f"'{grid.names[list(targets)[member]]}'" for member in group)
        if target >= high - 1e-12:
            reason = f"only {high:.4%} of the weight has it available, and a logit never gives it all of that"
        elif low:
            reason = f"{low:.4%} of the weight has nothing else available, and some of the rest always choose it"
        else:
            reason = "a logit never gives an available alternative a share of 0. Make it unavailable instead"
        raise InputError("impossible_targets", f"shares: the target for {names} is {target:.4%}, but {reason}.")


def calibrate(engine: Engine, table: Any, query: CalibrateQuery) -> tuple[Manifest, bytes]:
    choices, targets = checked_targets(engine, table, query)
    names = [choices.grid.names[code] for code in targets]
    inputs, earlier = _listing(engine.inputs, names), engine.manifest.calibration
    start = np.array([*((earlier.offsets if earlier else {}).get(name, 0.0) for name in inputs.alternatives), 0.0])
    manifest = engine.manifest.model_copy(update={"calibration": None, "format_version": FORMAT_VERSION}, deep=True)
    graph = engine.graph
    manifest.inputs = inputs
    engine = Engine(manifest, with_default(graph, "offsets", start), engine.replicates, None)
    choices = replace(choices, inputs=inputs, codes=inputs.codes_in(choices.grid))
    free, wanted = [inputs.codes[label_key(name)] for name in names], np.array(list(targets.values()))

    everyone = np.flatnonzero(choices.weight > 0)
    offsets, before, after = _solve(_Shares(engine, choices, everyone, free), start, wanted)
    if np.abs(after - wanted).max() > _MET:
        missed = [name for name, gap in zip(names, after - wanted, strict=True) if abs(gap) > _MET]
        detail = f"No offsets meet the targets for {some(missed)}. Check them against what is available together."
        raise FitError("impossible_targets", detail)
    if np.isclose(wanted.sum(), 1):  # only differences matter; leave any other alternative an average one
        moved = (offsets - start)[free]
        offsets[free] -= moved[names.index(inputs.outside_option)] if inputs.outside_option in names else wanted @ moved

    manifest.calibration = Calibration(
        targets=dict(zip(names, wanted, strict=True)),
        before=dict(zip(names, before, strict=True)),
        after=dict(zip(names, after, strict=True)),
        offsets=dict(zip(inputs.alternatives, offsets, strict=False)),
        weight=choices.weight.sum(),
        replicate_offsets=_for_replicates(engine, choices, everyone, free, offsets),
    )
    return manifest, with_default(graph, "offsets", offsets)


def _listing(inputs: Inputs, names: list[str]) -> Inputs:
    """A model that takes any alternatives has no code for these until it lists them."""
    new = [name for name in names if label_key(name) not in inputs.codes]
    return Inputs.model_validate(inputs.model_dump() | {"alternatives": inputs.alternatives + new})


def _for_replicates(
    engine: Engine, choices: Choices, tasks: np.ndarray, free: list[int], offsets: np.ndarray
) -> list[list[float]]:
    """Calibrate each replicate too, on a sample, to the shares that the estimates give there."""
    if engine.replicates is None:
        return []
    if len(tasks) > _REPLICATE_TASKS:
        tasks = np.random.default_rng(0).choice(tasks, _REPLICATE_TASKS, replace=False)
    wanted = _Shares(engine, choices, tasks, free)(offsets)[0]
    free, wanted = np.array(free)[wanted > 0].tolist(), wanted[wanted > 0]
    others = (_Shares(engine.replicate(number), choices, tasks, free) for number in range(len(engine.replicates)))
    return [_solve(shares, offsets, wanted, tolerance=1e-5)[0].tolist() for shares in others]


class _Shares:
    """The shares of the `free` alternatives as a function of the offsets, with their derivatives."""

    def __init__(self, engine: Engine, choices: Choices, tasks: np.ndarray, free: list[int]) -> None:
        self._engine, self._choices, self._tasks, self.free = engine, choices, tasks, free

    def __call__(self, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        engine, choices, size = self._engine, self._choices, len(offsets)

        def work(tasks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            """Sum the demands, and the diversions -dP_i/dV_j, by alternative."""
            outputs = ("probabilities", "substitutes", "log_weights")
            probabilities, substitutes, log_weights = engine.run(outputs, choices, tasks, offsets=offsets)
            diversions = diversion_matrix(substitutes * np.exp(log_weights)[:, None, None], substitutes)
            engine.check_finite(choices, tasks, diversions)
            weight = choices.weight[tasks, None]
            codes = choices.codes[tasks] % size
            pairs = codes[:, :, None] * size + codes[:, None, :]
            return (
                np.bincount(codes.ravel(), (probabilities * weight).ravel(), size),
                np.bincount(pairs.ravel(), (diversions * weight[..., None]).ravel(), size**2).reshape(size, size),
            )

        demands = np.zeros(size)
        diversions = np.zeros((size, size))
        for demand, diversion in in_chunks(work, self._tasks, engine.elements(choices.available.shape[1])):
            demands += demand
            diversions += diversion
        slopes = np.diag(diversions.sum(axis=1)) - diversions  # An alternative gains what the others lose.
        whole = choices.weight[self._tasks].sum()
        return demands[self.free] / whole, slopes[np.ix_(self.free, self.free)] / whole


def _solve(
    shares: _Shares, start: np.ndarray, wanted: np.ndarray, tolerance: float = 1e-9
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The offsets, and the shares before and after. Log shares are nearly linear in offsets, so few steps do."""

    def offsets(moves: Any) -> np.ndarray:
        return start + np.bincount(shares.free, moves, len(start))

    @lru_cache(maxsize=2)
    def at(*moves: float) -> tuple[np.ndarray, np.ndarray]:
        found, slopes = shares(offsets(moves))
        return np.maximum(found, np.finfo(float).tiny), slopes

    def gaps(moves: np.ndarray) -> np.ndarray:
        found = np.log(at(*moves)[0] / wanted)
        return found * (np.abs(found).max() > tolerance)  # no gap ends the search

    still = np.zeros(len(wanted))
    before = at(*still)[0]
    search: dict[str, Any] = {"ftol": None, "xtol": 1e-13, "gtol": 1e-15, "max_nfev": _MOST_EVALUATIONS}
    moves = scipy.optimize.least_squares(gaps, still, lambda moves: at(*moves)[1] / at(*moves)[0][:, None], **search).x  # pyright: ignore
    return offsets(moves), before, at(*moves)[0]
