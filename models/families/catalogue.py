"""The module that implements each value of `model.family`."""

from collections.abc import Callable

from .hybrid import Hybrid
from .latent_class import LatentClass
from .logit_mixed import LogitMixed
from .mapl import Mapl
from .mdn_logit import MdnLogit
from .mixed_logit import MixedLogit
from .mnl import Mnl
from .neural import NeuralFamily
from .neural_net import NeuralNet
from .parametric import ParametricFamily
from .tastenet import Tastenet

FAMILIES: dict[str, Callable[..., ParametricFamily | NeuralFamily]] = {
    "mnl": Mnl,
    "mixed_logit": MixedLogit,
    "latent_class": LatentClass,
    "logit_mixed": LogitMixed,
    "tastenet": Tastenet,
    "neural_net": NeuralNet,
    "mdn_logit": MdnLogit,
    "mapl": Mapl,
    "hybrid": Hybrid,
}
