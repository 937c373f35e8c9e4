"""A first spec for a table, as YAML with notes on what to check."""

import json
import re
from dataclasses import dataclass
from typing import Any

from ..data.columns import as_frame
from ..errors import InputError
from . import clues
from .long import guess_long
from .wide import guess_wide

_PLAIN = re.compile(r"(?!(true|false|null)$)[a-z_][a-z0-9_]*", re.IGNORECASE)
_MOST_CHARACTERISTICS = 20


@dataclass
class Draft:
    spec: dict[str, Any]
    notes: dict[str, str]  # a field of `data` to what must be checked
    characteristics: dict[str, str]  # that the spec could list

    def attribute_like(self, plain: str) -> str | None:
        """The attribute that seems to be `time` or `cost`."""
        terms = [text.strip("`") for terms in self.spec["utilities"].values() for text in terms.values()]
        return next((name for name in terms if clues.plain_name(name) == plain), None)

    def yaml(self) -> str:
        lines = ["# A draft: every line is a guess from the names and values in the table.", "data:"]
        for field, value in self.spec["data"].items():
            if field in self.notes:
                lines.append(f"  # CHECK: {_comment(self.notes[field])}")
            lines += ["  attributes:", *_entries(value, 4)] if field == "attributes" else _entries({field: value}, 2)
        lines += ["", '# Alternative, then coefficient and term. "*" is every alternative.', "utilities:"]
        for target, terms in self.spec["utilities"].items():
            lines += [f"  {_flow(target)}:", *_entries(terms, 4)]
        if self.characteristics:
            lines += ["", "# What is known about a person. mdn_logit, hybrid and mapl let tastes depend on it."]
            lines += [f"# {line}" for line in ["characteristics:", *_entries(self.characteristics, 2)]]
        terms = self.spec["utilities"].get("*", {}) | {
            name: text for own in self.spec["utilities"].values() for name, text in own.items() if text == "1"
        }
        varying = [name for name, text in terms.items() if clues.plain_name(text) != "cost"]
        richer = {"family": "mdn_logit", "random": varying[:6]} if varying else {"family": "mdn_logit"}
        lines += ["", f"# Once this fits, let tastes differ between people with: {_flow(richer)}"]
        return "\n".join([*lines, *_entries({"model": self.spec["model"]}, 0), ""])


def draft(table: Any) -> Draft:
    """Guess a multinomial logit's spec from a frame or a file."""
    frame = as_frame(table)
    if not (guess := guess_long(frame) or guess_wide(frame)):
        raise InputError(
            "no_draft",
            "Could not tell how the table is laid out. A wide table needs a column called 'choice', and columns "
            "such as bus_time and car_time. A long one needs columns for the task and the alternative, and one "
            "that marks the chosen row with 1. Rename columns to match, or write the spec by hand.",
        )
    data, characteristics = guess.data, {}
    unit = data.get("person") or data.get("task")
    for column in frame:
        levels, numeric = column.n_unique(), clues.is_numeric(column)
        steady = unit is None or clues.is_constant_within(
            frame, column.name, unit if isinstance(unit, list) else [unit]
        )
        if column.name not in guess.used and steady and levels > 1 and (numeric or levels <= clues.MOST_LEVELS):
            characteristics[column.name] = "number" if numeric and not 2 < levels <= clues.MOST_LEVELS else "category"
    if "person" not in data:
        guess.notes["choice"] = "No person column was found. If people made several choices, add 'person: COLUMN'."
    utilities = {target: terms for target, terms in guess.utilities.items() if terms}
    spec = {"data": data, "utilities": utilities, "model": {"family": "mnl"}}
    return Draft(spec, guess.notes, dict(list(characteristics.items())[:_MOST_CHARACTERISTICS]))


def _entries(mapping: dict[str, Any], indent: int) -> list[str]:
    return [f"{' ' * indent}{_flow(key)}: {_flow(value)}" for key, value in mapping.items()]


def _flow(value: Any) -> str:
    """On one line. JSON's scalars are YAML's too."""
    if isinstance(value, dict):
        return "{" + ", ".join(_entries(value, 0)) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_flow, value))}]"
    if isinstance(value, str) and _PLAIN.fullmatch(value):
        return value
    return json.dumps(value, ensure_ascii=not str(value).isprintable())


def _comment(text: str) -> str:
    return "".join(one if one.isprintable() else " " for one in text)
