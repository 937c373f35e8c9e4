"""Fill a template. Everything is escaped but the charts, which escape their own text."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ..display.text import MISSING, number


def percent(value: float | None) -> str:
    if value is None:
        return MISSING
    return f"{value:.1%}"


_ENVIRONMENT = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_ENVIRONMENT.filters |= {"number": number, "percent": percent}


def render(template: str, **values: Any) -> str:
    return _ENVIRONMENT.get_template(template).render(values)
