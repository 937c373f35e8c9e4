"""The tasks as they are and as a scenario leaves them.

Every expression reads base values, so the order of the changes does not matter.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...data.choices import Choices, read_choices
from ...data.columns import Column
from ...data.grid import Grid, View
from ...data.inputs import Input
from ...data.layouts import check_availability
from ...errors import InputError, Problem, some
from ...serving.slopes import shapes_tastes, why_no_attribute
from ...spec.expressions import uses_through
from ...spec.labels import column_key, label_key
from ...spec.spec import EVERY
from .changes import Changes

_OTHERS = -1  # The code for all the alternatives that the scenario does not name.

_NewValues = dict[str, dict[int, str]]  # Attribute to alternative's code to expression.


class State(NamedTuple):
    choices: Choices
    revenue: np.ndarray  # [N,J], from one choice


class States(NamedTuple):
    """`base` and `scenario` have the same slots, but for those of new alternatives, which come last."""

    base: State
    scenario: State
    warnings: list[Problem]


def apply_changes(base: Choices, asked: Changes) -> States:
    """Add alternatives, set availability, change attributes and read revenues, in that order."""
    editor = _Editor(base)
    with base.tasks.table.problems.together():
        for name, addition in asked.add.items():
            editor.add_alternative(name, addition.like)
        opened = editor.set_availability(asked.availability)
        new_values = editor.new_values(asked.changes)
        revenues = {editor.single_out(name, "revenue"): revenue for name, revenue in asked.revenue.items()}

        needed = _cells_read_as_numbers(base, editor.grid)
        views = editor.changed_views(new_values, needed)
        scenario = read_choices(replace(editor.grid, views=list(views.values())), base.inputs)
        check_availability(scenario.grid)

        base_formulas = {code: revenue.base for code, revenue in revenues.items()}
        scenario_formulas = {code: revenue.scenario for code, revenue in revenues.items()}
        base_revenue = _revenue(base, editor.base_views(), base_formulas)
        scenario_revenue = _revenue(scenario, views, scenario_formulas)

    warnings = editor.warnings + _check_opened(scenario, opened, needed)
    if new_values and np.array_equal(scenario.attributes, base.attributes):
        warnings.append(Problem("no_effect", "'changes' leaves every attribute as it was."))
    return States(State(base, base_revenue), State(scenario, scenario_revenue), warnings)


class _Editor:
    """The scenario's grid while it is being made. An alternative's code is its position in the grid's names.

    The table's rows are parted into a view for each alternative that the scenario names, and one for the others. A wide
    table has a view for each alternative from the start.
    """

    def __init__(self, base: Choices) -> None:
        self._base = base
        self.grid = base.grid
        self.warnings: list[Problem] = []
        self._views: dict[int, View] = {}
        self._other_rows: View | None = None
        if base.tasks.data.layout == "wide":
            self._views = dict(enumerate(base.grid.views))
        else:
            self._other_rows = base.grid.views[0]

    def single_out(self, name: str, field: str) -> int:
        """Give an alternative that `field` names a view of its own, and return its code."""
        code = self.grid.code_of(name, field)
        if (self.grid.added & (self.grid.alternative == code)).any():
            raise InputError("no_rows", f"{field}: the outside option '{name}' has no rows to read. Give it some.")
        if code not in self._views and self._other_rows is not None:
            rows = self._other_rows
            is_its_row = self._base.grid.alternative[rows.tasks, rows.slots] == code
            self._views[code] = _take(rows, is_its_row)
            self._other_rows = _take(rows, ~is_its_row)
        return code

    def add_alternative(self, name: str, like: str) -> None:
        """Put a new alternative in a new last slot, with the rows and the availability of the one that it is like."""
        grid = self.grid
        is_taken = name == EVERY or label_key(name) in map(label_key, grid.names)
        if is_taken or not name.strip():
            raise InputError("invalid_field", f"add: '{name}' cannot name a new alternative. Choose another name.")
        like_code = self.single_out(like, f"add.{name}.like")
        like_name = grid.names[like_code]
        like_cells = grid.alternative == like_code

        code = len(grid.names)
        self._views[code] = self._views[like_code]._replace(slots=grid.available.shape[1])
        self.grid = replace(
            grid,
            names=[*grid.names, name],
            alternative=np.column_stack([grid.alternative, np.where(like_cells.any(axis=1), code, -1)]),
            available=np.column_stack([grid.available, (like_cells & grid.available).any(axis=1)]),
            added=np.pad(grid.added, [(0, 0), (0, 1)]),
            like=grid.like | {name: grid.like.get(like_name, like_name)},
        )

    def set_availability(self, conditions: dict[str, str]) -> np.ndarray:
        """Replace the availability of these alternatives, and return the cells [N,J] that this opens."""
        before = self.grid.available
        available = before.copy()
        for name, condition in conditions.items():
            code = self.single_out(name, "availability")
            view = self._views[code]
            flags = view.table.flags(condition, f"availability.{name}")
            available[view.tasks, view.slots] = flags
            tasks_without_row = len(available) - len(view.tasks)
            if flags.all() and tasks_without_row > 0:
                detail = f"'{name}' stays unavailable in the {tasks_without_row:,} tasks with no row for it."
                self.warnings.append(Problem("no_row", detail))
        self.grid = replace(self.grid, available=available)
        return available & ~before

    def new_values(self, changes: dict[str, dict[str, str]]) -> _NewValues:
        """Check the changes, and restate them with the model's names for attributes and codes for alternatives."""
        new_values: _NewValues = {}
        for written, by_name in changes.items():
            field = f"changes.{written}"
            attribute = changeable_inputs(self._base, written)[0].name
            by_code = new_values.setdefault(attribute, {})
            for name, expression in by_name.items():
                code = _OTHERS if name == EVERY else self.single_out(name, field)
                if code in by_code:
                    raise InputError("invalid_field", f"{field}: '{name}' is changed twice.")
                if code != _OTHERS and not self._reads(code, attribute):
                    raise InputError("unknown_attribute", f"{field}: the utility of '{name}' does not read it.")
                by_code[code] = expression
        return new_values

    def base_views(self) -> dict[int, View]:
        """Return the unchanged views of the alternatives that are singled out, but for the new ones."""
        return {code: view for code, view in self._views.items() if code < len(self._base.grid.names)}

    def changed_views(self, new_values: _NewValues, needed: dict[str, np.ndarray]) -> dict[int, View]:
        """Return views of all the rows, in which attributes have their new values."""
        views = dict(self._views)
        if self._other_rows is not None and len(self._other_rows.tasks):
            views[_OTHERS] = self._other_rows
        return {code: self._changed_view(code, view, new_values, needed) for code, view in views.items()}

    def _changed_view(self, code: int, view: View, new_values: _NewValues, needed: dict[str, np.ndarray]) -> View:
        columns: dict[str, Column] = {}
        for attribute, by_code in new_values.items():
            expression = by_code.get(code, by_code.get(_OTHERS))
            if expression is None:
                continue
            if code != _OTHERS and not self._reads(code, attribute):
                continue
            if attribute in needed:
                needed_rows = needed[attribute][view.tasks, view.slots]
                columns[attribute] = Column(view.table.numbers(expression, needed_rows))
            else:  # The model reads it only as a category.
                columns[attribute] = view.table.evaluate(expression)
        return view._replace(table=view.table.with_changes(columns))

    def _reads(self, code: int, attribute: str) -> bool:
        """Say whether an alternative's utility reads the attribute."""
        inputs = self._base.inputs
        name = self.grid.names[code]
        code_in_model = inputs.codes.get(label_key(self.grid.like.get(name, name)), -1)
        return any(inputs.is_read_by(column, code_in_model) for column in changeable_inputs(self._base, attribute))


def changeable_inputs(choices: Choices, name: str) -> list[Input]:
    """Return the model's inputs that hold an attribute: as a number, as a category, or both."""
    inputs = choices.inputs
    variables = choices.tasks.data.variables
    columns = [column for column in inputs.attributes if column_key(column.name) == column_key(name)]
    if shapes_tastes(inputs, name):
        reason = "shapes tastes. A scenario changes alternatives; for other people, ask about another population."
    elif name in variables and (columns or name in inputs.variables):
        made_of = [use.name for use in uses_through(variables[name], variables) if use.name not in variables]
        reason = f"is a variable. Change what it is made of: {some(list(dict.fromkeys(made_of)))}."
    elif columns:
        return columns
    else:
        reason = why_no_attribute(inputs, name, [column.name for column in inputs.attributes])
    raise InputError("unknown_attribute", f"changes: '{name}' {reason}")


def _take(view: View, rows: np.ndarray) -> View:
    """Select some rows of a long table's view."""
    assert isinstance(view.slots, np.ndarray)
    return View(view.table.take(rows), view.tasks[rows], view.slots[rows])


def _cells_read_as_numbers(base: Choices, grid: Grid) -> dict[str, np.ndarray]:
    """For each numeric attribute, mark the cells [N,J] of the grid in which a term reads it."""
    needs = zip(base.inputs.attributes, base.inputs.needs(grid), strict=False)  # The context's needs come last.
    return {column.name: cells for column, cells in needs if column.levels is None}


def _revenue(choices: Choices, views: dict[int, View], expressions: dict[int, str]) -> np.ndarray:
    revenue = np.zeros(choices.available.shape)
    for code in expressions.keys() & views.keys():
        view = views[code]
        cells = (view.tasks, view.slots)
        revenue[cells] = view.table.numbers(expressions[code], choices.available[cells])
    return revenue


def _check_opened(scenario: Choices, opened: np.ndarray, needed: dict[str, np.ndarray]) -> list[Problem]:
    """Refuse to open cells whose attributes are all 0, and return a warning if any others open.

    Tables often hold zeros for an unavailable alternative. Opened, it would be free and instant.
    """
    if not opened.any():
        return []
    is_numeric = [column.levels is None for column in scenario.inputs.attributes]
    reads_numbers = np.any(list(needed.values()), axis=0)
    blank = opened & reads_numbers & ~scenario.attributes[..., is_numeric].any(axis=2)
    if blank.any():
        raise InputError(
            "no_attributes",
            f"availability: {_opening_in_words(scenario, blank)}, where its attributes are all 0. Give it some in "
            "'changes', or keep its old condition with 'and'.",
        )
    detail = f"{_opening_in_words(scenario, opened)}. Check that its attributes there are real."
    return [Problem("newly_available", detail)]


def _opening_in_words(scenario: Choices, cells: np.ndarray) -> str:
    names = [f"'{scenario.grid.names[code]}'" for code in np.unique(scenario.grid.alternative[cells])]
    return f"{some(names)} becomes available in {scenario.tasks.name(cells.any(axis=1))}"
