"""Which attributes a report or a comparison is about."""

from typing import Any

from ...errors import InputError, suggest
from ...spec.labels import column_key
from ...spec.section import Section
from ...summaries.sampling import LEVEL, Level
from .money import Scale

_MOST_ELASTICITIES = 4


class Focus(Section):
    attribute: str | None = None
    """Of the value of time. Left out: `time`, where the model has it."""
    cost: str | None = None
    """Left out: `cost`, where the model has it."""
    scale: Scale = 1.0
    level: Level = LEVEL
    """Of the intervals."""

    def vot_options(self, attributes: list[str]) -> dict[str, Any] | None:
        """Return the options of the value of time, or None where none was asked for and the defaults do not apply."""
        is_asked_for = bool(self.attribute or self.cost)
        defaults_apply = {"time", "cost"} <= set(map(column_key, attributes))
        if not is_asked_for and not defaults_apply:
            return None
        return {"attribute": self.attribute or "time", "cost": self.cost or "cost", "scale": self.scale}

    def check_attributes(self, attributes: list[str]) -> None:
        options = self.vot_options(attributes)
        if options is None:
            return
        for field in ("attribute", "cost"):
            name = options[field]
            if column_key(name) not in map(column_key, attributes):
                detail = f"{field}: '{name}' enters no utility. {suggest(name, attributes)}"
                raise InputError("unknown_attribute", detail)

    def elasticity_attributes(self, attributes: list[str]) -> list[str]:
        """Return the attributes of the value of time or, where there is none, the model's first few."""
        options = self.vot_options(attributes)
        if options is None:
            return attributes[:_MOST_ELASTICITIES]
        return list(dict.fromkeys([options["attribute"], options["cost"]]))
