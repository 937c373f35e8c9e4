"""A table's columns as the inputs of a graph. Which they are, and of what type, is found as the model reads them."""

import math
import re

import onnx
from onnx import TensorProto, helper

from ...data.direct import position_of_number
from ...spec.labels import column_key, to_number
from ..symbols import Symbol, Symbols

FRONT = "front/"  # This prefix keeps the front's own names apart from the columns'.

_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")
_EMPTY_TEXT = r"(?i)\s*(nan|none)?\s*"


class Columns:
    """Each method gives a value [rows] in the graph, and notes how its column was read."""

    def __init__(self) -> None:
        self.xp = Symbols()
        self._input_of_key: dict[str, str] = {}
        self._read_as_number: set[str] = set()
        self._read_as_text: set[str] = set()
        self._tested_for_empty: set[str] = set()

    def _input(self, name: str) -> str:
        """Name a column's input, by the first spelling in which the column was read."""
        return self._input_of_key.setdefault(column_key(name), name)

    def text(self, name: str) -> Symbol:
        name = self._input(name)
        self._read_as_text.add(name)
        return Symbol(self.xp, name)

    def number(self, name: str) -> Symbol:
        name = self._input(name)
        self._read_as_number.add(name)
        return Symbol(self.xp, _number_of(name))

    def is_empty(self, name: str) -> Symbol:
        """Return 1 for an empty cell, and 0 for any other."""
        name = self._input(name)
        self._tested_for_empty.add(name)
        return self.xp.where(Symbol(self.xp, _emptiness_of(name)), 1, 0)

    def position(self, name: str, codes: dict[str, int]) -> Symbol:
        """Return the code of each cell's label: -1 if it is unknown, and NaN if the cell is empty."""
        has_text_label = any(math.isnan(to_number(label)) for label in codes)
        if codes and not has_text_label:
            return position_of_number(self.xp, self.number(name), codes)
        position = self.xp.where(self.is_empty(name) == 1, math.nan, -1)
        for label, code in codes.items():
            matches = self.xp.apply("RegexFullMatch", self.text(name), pattern=_pattern_of(label))
            position = self.xp.where(matches, code, position)
        return position

    def rows(self) -> Symbol | list[int]:
        """Return the number of rows, as a shape. A graph that reads no column has one row."""
        if not self._input_of_key:
            return [1]
        any_input = next(iter(self._input_of_key.values()))
        return self.xp.apply("Shape", any_input)

    def declare(self) -> list[onnx.ValueInfoProto]:
        """Describe the inputs, and start the graph with the nodes that read them.

        Call this last. How to tell an empty cell depends on the column's type, and that on every use of the column.
        """
        texts = self._read_as_text | (self._tested_for_empty - self._read_as_number)
        start = Symbols()
        for name in sorted(self._read_as_number):
            start.node("Cast", name, output=_number_of(name), to=TensorProto.DOUBLE)
        for name in sorted(self._tested_for_empty):
            if name in texts:
                start.node("RegexFullMatch", name, output=_emptiness_of(name), pattern=_EMPTY_TEXT)
            else:
                start.node("IsNaN", name, output=_emptiness_of(name))
        self.xp.nodes = start.nodes + self.xp.nodes

        return [
            helper.make_tensor_value_info(name, TensorProto.STRING if name in texts else TensorProto.DOUBLE, ["rows"])
            for name in self._input_of_key.values()
        ]


def _number_of(name: str) -> str:
    return f"{FRONT}number/{name}"


def _emptiness_of(name: str) -> str:
    return f"{FRONT}empty/{name}"


def _pattern_of(label: str) -> str:
    """Write a regular expression for a label in either case, with any space around it."""
    escaped = _PUNCTUATION.sub(r"\\\g<0>", label)
    return rf"(?i)\s*{escaped}\s*"
