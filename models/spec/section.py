"""The base of everything that a user writes."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from ..errors import InputError


class Section(BaseModel):
    """A section refuses unknown fields by name."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    @classmethod
    def read(cls, written: Any) -> Self:
        """Validate what a user wrote, and raise an `InputError` in place of pydantic's own."""
        try:
            return cls.model_validate(written)
        except ValidationError as error:
            raise InputError.of_validation(error.errors()) from None
