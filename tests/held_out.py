"""Compare families on the same held-out people, for tests and benchmarks."""

from typing import Any

from tastemix import models

HELD_OUT = {"validation": 0.15, "test": 0.15}

Spec = dict[str, Any]


def with_model(spec: Spec, model: Spec, seed: int, **estimation: Any) -> Spec:
    """The spec with another `model`, on the split that this seed gives every family, and with no bootstrap."""
    return spec | {"model": model, "estimation": {"seed": seed, "split": HELD_OUT, "replicates": 0} | estimation}


def losses(model: models.Model, part: str = "test") -> tuple[float, float]:
    """Panel and marginal loss per choice."""
    metrics = model.manifest.metrics[part]
    return -metrics.log_likelihood / metrics.weight, -metrics.marginal_log_likelihood / metrics.weight
