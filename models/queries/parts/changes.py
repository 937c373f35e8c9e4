"""The tasks as a scenario leaves them. Every expression reads base values, so the order of changes is no matter."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import BeforeValidator, Field

from ... import limits
from ...data.choices import Choices, read_choices
from ...data.columns import Column
from ...data.inputs import Input
from ...data.layouts import check_availability
from ...data.tasks import Grid, View
from ...errors import InputError, Problem, some
from ...serving.slopes import shapes_tastes, why_no_attribute
from ...spec.expressions import Formula, uses_through
from ...spec.labels import column_key, label_key
from ...spec.section import Section
from ...spec.spec import EVERY

ByAlternative = Annotated[dict[str, Formula], Field(max_length=limits.CHANGES)]
_Expressions = dict[str, dict[int | None, str]]  # attribute to code to expression; None stands for `*`


def _for_every(value: Any) -> Any:
    return value if isinstance(value, dict) else {EVERY: value}


def _like(value: Any) -> Any:
    return {"like": value} if isinstance(value, str) else value


class Addition(Section):
    like: str
    """The alternative whose utility, attributes and availability it starts with."""


class Revenue(Section):
    base: Formula = "0"
    scenario: Formula = "0"


def _in_both(value: Any) -> Any:
    return value if isinstance(value, dict | Revenue) else {"base": value, "scenario": value}


class Changes(Section):
    changes: dict[
        str, Annotated[ByAlternative, BeforeValidator(_for_every, json_schema_input_type=ByAlternative | str)]
    ] = Field(default={}, max_length=limits.CHANGES)
    """Attribute to alternative to its new value. `*` stands for every other alternative whose utility has it."""
    availability: ByAlternative = {}
    """Alternative to a condition, which replaces its availability."""
    add: dict[str, Annotated[Addition, BeforeValidator(_like, json_schema_input_type=Addition | str)]] = Field(
        default={}, max_length=limits.CHANGES
    )
    """New alternatives. The other fields may name them."""
    revenue: dict[str, Annotated[Revenue, BeforeValidator(_in_both, json_schema_input_type=Revenue | str)]] = Field(
        default={}, max_length=limits.CHANGES
    )
    """Alternative to what one choice of it brings in. In the scenario, attributes have their new values."""

    def expressions(self) -> list[str]:
        changes = [text for by_name in self.changes.values() for text in by_name.values()]
        revenues = [text for one in self.revenue.values() for text in (one.base, one.scenario)]
        return [*changes, *self.availability.values(), *revenues]


class State(NamedTuple):
    choices: Choices
    revenue: np.ndarray  # [N,J], from one choice


class Changed:
    """`base` and `scenario` have the same slots, but for those of new alternatives, which come last."""

    def __init__(self, base: Choices, asked: Changes) -> None:
        self.warnings: list[Problem] = []
        self._asked, self._grid, self._views = asked, base.grid, _Views(base.grid)
        with base.tasks.table.problems.together():
            for name, addition in asked.add.items():
                self._add(name, addition.like)
            opened = self._set_availability()
            changes = self._changes(base)
            needs = zip(base.inputs.attributes, base.inputs.needs(self._grid), strict=False)
            self._needs = {column.name: cells for column, cells in needs if column.levels is None}
            revenues = {self._named(name, "revenue"): one for name, one in asked.revenue.items()}
            before = {code: view for code, view in self._views.named.items() if code < len(base.grid.names)}
            after = {code: self._changed(code, view, changes, base) for code, view in self._views.all()}
            scenario = read_choices(replace(self._grid, views=list(after.values())), base.inputs)
            check_availability(scenario.grid)
            self.base = State(base, _revenue(base, before, {code: one.base for code, one in revenues.items()}))
            self.scenario = State(
                scenario, _revenue(scenario, after, {code: one.scenario for code, one in revenues.items()})
            )
        self._check_opened(scenario, opened)
        if changes and np.array_equal(scenario.attributes, base.attributes):
            self.warnings.append(Problem("no_effect", "'changes' leaves every attribute as it was."))

    def _named(self, name: str, field: str) -> int:
        code = self._grid.code_of(name, field)
        if (self._grid.added & (self._grid.alternative == code)).any():
            raise InputError("no_rows", f"{field}: the outside option '{name}' has no rows to read. Give it some.")
        self._views.single_out(code)
        return code

    def _add(self, name: str, like: str) -> None:
        grid = self._grid
        if label_key(name) in map(label_key, grid.names) or not name.strip() or name == EVERY:
            raise InputError("invalid_field", f"add: '{name}' cannot name a new alternative. Choose another name.")
        model = self._named(like, f"add.{name}.like")
        view, code = self._views.named[model], len(grid.names)
        self._views.named[code] = view._replace(slots=grid.available.shape[1])
        its_cells = grid.alternative == model
        self._grid = replace(
            grid,
            names=[*grid.names, name],
            alternative=np.column_stack([grid.alternative, np.where(its_cells.any(axis=1), code, -1)]),
            available=np.column_stack([grid.available, (its_cells & grid.available).any(axis=1)]),
            added=np.pad(grid.added, [(0, 0), (0, 1)]),
            like=grid.like | {name: grid.like.get(grid.names[model], grid.names[model])},
        )
        detail = (
            f"'{name}' has a logit error of its own. If people see it as a mere variant of '{like}', its share and "
            "the gain in welfare are overstated."
        )
        self.warnings.append(Problem("independent_errors", detail))

    def _set_availability(self) -> np.ndarray:
        """Returns the cells that it opens."""
        before, available = self._grid.available, self._grid.available.copy()
        for name, condition in self._asked.availability.items():
            code = self._named(name, "availability")
            table, tasks, slots = self._views.named[code]
            available[tasks, slots] = flags = table.flags(condition, f"availability.{name}")
            if flags.all() and len(tasks) < len(available):
                detail = f"'{name}' stays unavailable in the {len(available) - len(tasks):,} tasks with no row for it."
                self.warnings.append(Problem("no_row", detail))
        self._grid = replace(self._grid, available=available)
        return available & ~before

    def _changes(self, base: Choices) -> _Expressions:
        found: _Expressions = {}
        for asked, by_name in self._asked.changes.items():
            attribute = changeable(base, asked)[0].name
            own = found.setdefault(attribute, {})
            for name, text in by_name.items():
                code = None if name == EVERY else self._named(name, f"changes.{asked}")
                if code in own:
                    raise InputError("invalid_field", f"changes.{asked}: '{name}' is changed twice.")
                if code is not None and not _reads(base, self._grid, attribute, code):
                    raise InputError("unknown_attribute", f"changes.{asked}: the utility of '{name}' does not read it.")
                own[code] = text
        return found

    def _changed(self, code: int | None, view: View, changes: _Expressions, base: Choices) -> View:
        changed: dict[str, Column] = {}
        for attribute, by_code in changes.items():
            text = by_code.get(code, by_code.get(None))
            if text is None or not (code is None or _reads(base, self._grid, attribute, code)):
                continue
            if (needed := self._needs.get(attribute)) is None:  # a category
                changed[attribute] = view.table.evaluate(text)
            else:
                changed[attribute] = Column(view.table.numbers(text, needed[view.tasks, view.slots]))
        return view._replace(table=view.table.with_changes(changed))

    def _check_opened(self, scenario: Choices, opened: np.ndarray) -> None:
        """Tables often hold zeros for an unavailable alternative. Opened, it would be free and instant."""

        def opens(cells: np.ndarray) -> str:
            names = some([f"'{scenario.grid.names[code]}'" for code in np.unique(scenario.grid.alternative[cells])])
            return f"{names} becomes available in {scenario.tasks.name(cells.any(axis=1))}"

        if not opened.any():
            return
        numeric = [column.levels is None for column in scenario.inputs.attributes]
        has_numbers = np.any(list(self._needs.values()), axis=0)
        if (blank := opened & has_numbers & ~scenario.attributes[..., numeric].any(axis=2)).any():
            raise InputError(
                "no_attributes",
                f"availability: {opens(blank)}, where its attributes are all 0. Give it some in 'changes', or keep "
                "its old condition with 'and'.",
            )
        self.warnings.append(Problem("newly_available", f"{opens(opened)}. Check that its attributes there are real."))


class _Views:
    """The table's rows, parted into those of each alternative that the scenario names, and the rest."""

    def __init__(self, grid: Grid) -> None:
        wide = grid.tasks.data.layout == "wide"
        self.named: dict[int, View] = dict(enumerate(grid.views)) if wide else {}
        self._rest, self._grid = None if wide else grid.views[0], grid

    def single_out(self, code: int) -> None:
        if code not in self.named and self._rest:
            table, tasks, slots = self._rest
            own = self._grid.alternative[tasks, slots] == code
            assert isinstance(slots, np.ndarray)
            self.named[code], self._rest = (View(table.take(rows), tasks[rows], slots[rows]) for rows in (own, ~own))

    def all(self) -> Iterator[tuple[int | None, View]]:
        yield from self.named.items()
        if self._rest and len(self._rest.tasks):
            yield None, self._rest


def changeable(choices: Choices, name: str) -> list[Input]:
    """The model's inputs that hold an attribute: as a number, as a category, or both."""
    inputs, variables, key = choices.inputs, choices.tasks.data.variables, column_key(name)
    own = [column for column in inputs.attributes if column_key(column.name) == key]
    if shapes_tastes(inputs, name):
        reason = "shapes tastes. A scenario changes alternatives; for other people, ask about another population."
    elif name in variables and (own or name in inputs.variables):
        made_of = [use.name for use in uses_through(variables[name], variables) if use.name not in variables]
        reason = f"is a variable. Change what it is made of: {some(list(dict.fromkeys(made_of)))}."
    elif own:
        return own
    else:
        reason = why_no_attribute(inputs, name, [column.name for column in inputs.attributes])
    raise InputError("unknown_attribute", f"changes: '{name}' {reason}")


def _reads(base: Choices, grid: Grid, attribute: str, code: int) -> bool:
    """Whether an alternative's utility reads the attribute."""
    inputs, name = base.inputs, grid.names[code]
    own = inputs.codes.get(label_key(grid.like.get(name, name)), -1)
    return any(inputs.is_read_by(column, own) for column in changeable(base, attribute))


def _revenue(choices: Choices, views: dict[Any, View], expressions: dict[int, str]) -> np.ndarray:
    revenue = np.zeros(choices.available.shape)
    for code in expressions.keys() & views.keys():
        table, tasks, slots = views[code]
        revenue[tasks, slots] = table.numbers(expressions[code], choices.available[tasks, slots])
    return revenue
