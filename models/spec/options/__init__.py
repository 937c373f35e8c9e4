"""The `model` section: one options class per family."""

from typing import Annotated

from pydantic import Field

from .neural import MdnLogitOptions
from .parametric import MixedLogitOptions, MnlOptions

AnyOptions = Annotated[MnlOptions | MixedLogitOptions | MdnLogitOptions, Field(discriminator="family")]
