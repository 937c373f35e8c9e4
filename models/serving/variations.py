"""The other parameters at which a question is asked again, for its intervals."""

from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..stored.manifest import Manifest
from ..summaries.sampling import LEVEL, Sampling
from .engine import Engine

_PROBE = 0.5  # In standard errors. A longer step could take a ratio's denominator through zero.
_ROUNDING = 1e-9


class Variations(NamedTuple):
    engines: list[Engine]
    sampling: Sampling


def variations(engine: Engine, level: float = LEVEL) -> Variations:
    uncertainty = engine.manifest.uncertainty
    if engine.replicates is None or uncertainty is None:
        raise InputError("no_uncertainty", _why_no_replicates(engine.manifest))

    count = len(engine.replicates)
    stored = [engine.replicate(number) for number in range(count)]
    if uncertainty.method == "bootstrap":
        return Variations(stored, Sampling(False, count - 1, uncertainty.degrees_of_freedom, level))

    centre = engine.varied({})  # It has the draws of the others.
    if not engine.capabilities.equal_weights:
        # A quantile jumps where the weight of a class or of a grid's point moves past it, which only long steps show.
        return Variations([centre, *stored], Sampling(True, count - 1, uncertainty.degrees_of_freedom, level))
    return Variations([centre, *_probes(engine)], Sampling(True, 2 * _PROBE**2, uncertainty.degrees_of_freedom, level))


def _probes(engine: Engine) -> list[Engine]:
    """Step each way along the principal axes of the replicates' covariance, which no random number has a part in."""
    stored = engine.replicated_inputs()
    count = len(stored["parameters"])
    steps = {name: np.subtract(*np.split(vectors, 2)) / 2 for name, vectors in stored.items()}  # They are mirrored.

    sizes = np.linalg.norm(steps["parameters"], axis=0)
    axes, lengths, _ = np.linalg.svd(steps["parameters"][:, sizes > 0] / sizes[sizes > 0], full_matrices=False)
    mixtures = _PROBE * np.sqrt(2 / (count - 1)) * axes[:, lengths > _ROUNDING].T
    return [
        engine.varied({name: engine.default(name) + mixture @ steps[name] for name in steps})
        for mixture in [*mixtures, *-mixtures]
    ]


def _why_no_replicates(manifest: Manifest) -> str:
    diagnostics = manifest.diagnostics
    if diagnostics.converged is False:
        return "This model did not converge, so it has no intervals. See its warnings."
    if diagnostics.simulation_error and manifest.covariance is None:
        return "This model's errors are mostly simulation noise, so it has no intervals. See its warnings."
    return "This model has no replicates, so it has no intervals. See estimation.replicates."
