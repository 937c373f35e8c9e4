"""The `estimation` section: draws, starts, device and the split."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from .. import limits
from .expressions import Formula, parse
from .section import Section

HELD_OUT_SHARE = 0.15

Device = Literal["auto", "cpu", "cuda"]
DrawType = Literal["sobol", "halton", "mlhs"]
Seed = Annotated[int, Field(ge=0, lt=2**63)]
_Share = Annotated[float, Field(strict=True, ge=0, lt=1)]
Part = Annotated[_Share | Formula | None, Field(union_mode="left_to_right")]


class Split(Section):
    """Each part is a share of people or a condition. Left out, it is 0.15 for a neural family, else 0."""

    validation: Part = None
    test: Part = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        parts = (self.validation, self.test)
        conditions = [part for part in parts if isinstance(part, str)]
        shares = [part for part in parts if isinstance(part, float)]
        # A number that is no share, such as 20, arrives here as a condition that reads no column.
        if any(not parse(condition).uses for condition in conditions):
            raise ValueError("give each part as a share of at least 0 and below 1, or as a condition on columns.")
        if sum(shares) >= 1:
            raise ValueError("the shares leave nobody to train on.")
        return self


class Estimation(Section):
    seed: Seed = 0
    draws: Annotated[int, Field(ge=1, le=limits.DRAWS)] | None = None
    """Draws per person. Left out, the fit adds draws until its simulation error is negligible."""
    draw_type: DrawType | None = None
    """Left out, Sobol. Given with `draws`, it asks for plain draws, which are not adapted to each person."""
    starts: Annotated[int, Field(ge=1, le=100)] | None = None
    """Starting points to try. Each family has its own default."""
    device: Device = "auto"
    replicates: Literal[0] | Annotated[int, Field(ge=3, le=limits.REPLICATES)] | None = None
    """For intervals; 0 turns them off. A neural family trains again for each, and defaults to 7."""
    split: Split = Split()

    @property
    def has_plain_draws(self) -> bool:
        return self.draws is not None and self.draw_type is not None
