"""The module that implements each value of `model.family`."""

from collections.abc import Callable

from ..spec.options.base import Names
from ..spec.options.parametric import LatentClassOptions
from ..training.prepare import Training
from .base import Baseline
from .hybrid import Hybrid
from .latent_class import LatentClass
from .latent_class_mixed import LatentClassMixed
from .logit_mixed import LogitMixed
from .mapl import Mapl
from .mdn_logit import MdnLogit
from .mixed_logit import MixedLogit
from .mnl import Mnl
from .neural import NeuralFamily
from .neural_net import NeuralNet
from .parametric import ParametricFamily
from .tastenet import Tastenet


def _latent_class(
    options: LatentClassOptions, names: Names, training: Training, baseline: Baseline
) -> ParametricFamily:
    family = LatentClassMixed if options.random_in_some_class(names) else LatentClass
    return family(options, names, training, baseline)


FAMILIES: dict[str, Callable[..., ParametricFamily | NeuralFamily]] = {
    "mnl": Mnl,
    "mixed_logit": MixedLogit,
    "latent_class": _latent_class,
    "logit_mixed": LogitMixed,
    "tastenet": Tastenet,
    "neural_net": NeuralNet,
    "mdn_logit": MdnLogit,
    "mapl": Mapl,
    "hybrid": Hybrid,
}
