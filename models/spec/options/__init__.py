"""The `model` section: one options class per family."""

from typing import Annotated

from pydantic import Field

from .neural import HybridOptions, MaplOptions, MdnLogitOptions, NeuralNetOptions, TastenetOptions
from .parametric import LatentClassOptions, LogitMixedOptions, MixedLogitOptions, MnlOptions

Parametric = MnlOptions | MixedLogitOptions | LatentClassOptions | LogitMixedOptions
Neural = TastenetOptions | NeuralNetOptions | MdnLogitOptions | MaplOptions | HybridOptions
AnyOptions = Annotated[Parametric | Neural, Field(discriminator="family")]
