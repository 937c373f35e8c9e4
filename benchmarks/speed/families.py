"""How each family's fit grows with the data."""

from tests.held_out import Spec

from ..common import show, timed
from .measuring import alone
from .shapes import generated

CHOICES = (10_000, 100_000, 1_000_000)
_VARYING = {"random": ["time", "x2"]}
MODELS: dict[str, Spec] = {
    "mnl": {},
    "mixed_logit": _VARYING,
    "latent_class": {},
    "logit_mixed": _VARYING,
    "tastenet": _VARYING,
    "neural_net": {},
    "mdn_logit": _VARYING,
    "mapl": {},
    "hybrid": _VARYING,
}


def spec_for(family: str) -> Spec:
    """Neural families make a point fit. Their default bootstrap is seven more."""
    written = generated(1).spec() | {"model": {"family": family} | MODELS[family]}
    replicates = {} if family in list(MODELS)[:4] else {"replicates": 0}
    return written | {"characteristics": {"group": "category"}, "estimation": replicates}


def seconds_to_fit(family: str, choices: int) -> float:
    from tastemix.models import fit

    fit(generated(20).table, generated(20).spec(), warn=False)
    table = generated(choices // 10).table
    return timed(lambda: fit(table, spec_for(family)))[1]


def main() -> None:
    def row(family: str) -> list[str]:
        runs = [alone(seconds_to_fit, family, choices) for choices in CHOICES]
        return [family, *(f"{seconds:.1f}" for seconds, _ in runs), f"{runs[-1][1]:,.0f}"]

    header = ["Family", *(f"{choices:,} choices" for choices in CHOICES), "Peak MiB at the largest"]
    show("Seconds to fit, with 10 choices per person", header, map(row, MODELS))
