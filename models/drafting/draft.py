"""Draft a first spec for a table, and write it as YAML with notes on what to check."""

from dataclasses import dataclass
from itertools import islice
from typing import Any

import polars as pl

from ..data.sources import as_frame
from ..errors import InputError
from . import clues
from .clues import Guess
from .long import guess_long
from .wide import guess_wide
from .yaml_text import entries, inline, printable

_MOST_CHARACTERISTICS = 20
_MOST_RANDOM_COEFFICIENTS = 6


@dataclass
class Draft:
    spec: dict[str, Any]
    notes: dict[str, str]  # What the user must check, by field of `data`.
    characteristics: dict[str, str]  # The spec could list these, but does not.

    def attribute_like(self, plain: str) -> str | None:
        """Return the attribute that seems to be `time` or `cost`."""
        for terms in self.spec["utilities"].values():
            for text in terms.values():
                name = text.strip("`")
                if clues.plain_name(name) == plain:
                    return name
        return None

    def yaml(self) -> str:
        sections = [self._data_lines(), self._utility_lines()]
        if self.characteristics:
            sections.append(self._characteristic_lines())
        sections.append(self._model_lines())
        return "\n\n".join("\n".join(lines) for lines in sections) + "\n"

    def _data_lines(self) -> list[str]:
        lines = ["# A draft: every line is a guess from the names and values in the table.", "data:"]
        for field, value in self.spec["data"].items():
            if field in self.notes:
                lines.append(f"  # CHECK: {printable(self.notes[field])}")
            if field == "attributes":
                lines += ["  attributes:", *entries(value, indent=4)]
            else:
                lines += entries({field: value}, indent=2)
        return lines

    def _utility_lines(self) -> list[str]:
        lines = ['# Alternative, then coefficient and term. "*" is every alternative.', "utilities:"]
        for target, terms in self.spec["utilities"].items():
            lines += [f"  {inline(target)}:", *entries(terms, indent=4)]
        return lines

    def _characteristic_lines(self) -> list[str]:
        return [
            "# What is known about a person. mdn_logit, hybrid and mapl let tastes depend on it.",
            "# characteristics:",
            *(f"# {line}" for line in entries(self.characteristics, indent=2)),
        ]

    def _model_lines(self) -> list[str]:
        return [
            f"# Once this fits, let tastes differ between people with: {inline(self._richer_model())}",
            *entries({"model": self.spec["model"]}),
        ]

    def _richer_model(self) -> dict[str, Any]:
        """Suggest a model in which the generic coefficients and the constants vary, but not that of cost."""
        utilities = self.spec["utilities"]
        generic = utilities.get("*", {})
        constants = {name: text for terms in utilities.values() for name, text in terms.items() if text == "1"}
        random = [name for name, text in (generic | constants).items() if clues.plain_name(text) != "cost"]
        if not random:
            return {"family": "mdn_logit"}
        return {"family": "mdn_logit", "random": random[:_MOST_RANDOM_COEFFICIENTS]}


def draft(table: Any) -> Draft:
    """Guess a multinomial logit's spec from a frame or a file."""
    frame = as_frame(table)
    guess = guess_long(frame)
    if guess is None:
        guess = guess_wide(frame)
    if guess is None:
        raise InputError(
            "no_draft",
            "Could not tell how the table is laid out. A wide table needs a column called 'choice', and columns "
            "such as bus_time and car_time. A long one needs columns for the task and the alternative, and one "
            "that marks the chosen row with 1. Rename columns to match, or write the spec by hand.",
        )
    notes = dict(guess.notes)
    if "person" not in guess.data:
        notes["choice"] = "No person column was found. If people made several choices, add 'person: COLUMN'."
    utilities = {target: terms for target, terms in guess.utilities.items() if terms}
    spec = {"data": guess.data, "utilities": utilities, "model": {"family": "mnl"}}
    return Draft(spec, notes, _characteristics(frame, guess))


def _characteristics(frame: pl.DataFrame, guess: Guess) -> dict[str, str]:
    """Find the unused columns that stay the same for a person or, where no person is known, within a task."""
    unit = guess.data.get("person", guess.data.get("task"))
    unit_columns = [unit] if isinstance(unit, str) else unit
    kinds = {}
    for column in frame:
        if column.name in guess.used_columns:
            continue
        if unit_columns and not clues.is_constant_within(frame, column.name, unit_columns):
            continue
        if kind := _characteristic_kind(column):
            kinds[column.name] = kind
    return dict(islice(kinds.items(), _MOST_CHARACTERISTICS))


def _characteristic_kind(column: pl.Series) -> str | None:
    levels = column.n_unique()
    if levels < 2:
        return None
    has_few_levels = levels <= clues.MOST_LEVELS
    if not clues.is_numeric(column):
        return "category" if has_few_levels else None
    # A few numbers are taken for codes, but two levels need no dummies.
    return "category" if has_few_levels and levels > 2 else "number"
