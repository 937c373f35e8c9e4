"""The module that implements each value of `model.family`."""

from collections.abc import Callable

from .mdn_logit import MdnLogit
from .mixed_logit import MixedLogit
from .mnl import Mnl
from .network import NeuralFamily
from .parametric import ParametricFamily

FAMILIES: dict[str, Callable[..., ParametricFamily | NeuralFamily]] = {
    "mnl": Mnl,
    "mixed_logit": MixedLogit,
    "mdn_logit": MdnLogit,
}
