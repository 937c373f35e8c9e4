"""Which attributes a report or a comparison is about."""

from typing import Any

from ...errors import InputError, suggest
from ...spec.labels import column_key
from ...spec.section import Section
from .money import Scale

_MOST_ELASTICITIES = 4


class Focus(Section):
    attribute: str | None = None
    """Of the value of time. Left out: `time`, where the model has it."""
    cost: str | None = None
    """Left out: `cost`, where the model has it."""
    scale: Scale = 1.0

    def vot_options(self, attributes: list[str]) -> dict[str, Any] | None:
        """None where none was asked for and the defaults do not apply."""
        options = {"attribute": self.attribute or "time", "cost": self.cost or "cost"}
        applies = self.attribute or self.cost or set(options.values()) <= set(map(column_key, attributes))
        return options | {"scale": self.scale} if applies else None

    def check_attributes(self, attributes: list[str]) -> None:
        options = self.vot_options(attributes) or {}
        for field in ("attribute", "cost") if options else ():
            if column_key(options[field]) not in map(column_key, attributes):
                detail = f"{field}: '{options[field]}' enters no utility. {suggest(options[field], attributes)}"
                raise InputError("unknown_attribute", detail)

    def elasticity_attributes(self, attributes: list[str]) -> list[str]:
        options = self.vot_options(attributes)
        return (
            list(dict.fromkeys([options["attribute"], options["cost"]])) if options else attributes[:_MOST_ELASTICITIES]
        )
