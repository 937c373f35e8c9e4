"""The shortcut for one task gives the general answer, or none."""

from copy import deepcopy
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tastemix.models import InputError, fit

from ..surveys import TRAITS, in_plain_python, spec
from .test_standalone import CASES, WIDE_TABLE

NEURAL = spec(characteristics=TRAITS, model={"family": "mdn_logit", "steps": 2}, estimation={"replicates": 0})
FORMS = CASES | {"neural": (WIDE_TABLE, NEURAL)}
LEFT_TO_THE_GENERAL_PATH = {"long with conditions", "an outside option with some rows"}
LEAST_SHARE_ANSWERED = 0.2  # of the examples; about a third are drawn with no edit
CELLS = [None, "", " low", "HIGH", "Car", "7", "yes", "x", "é", True, 0, 1, 2, -3, 1.0, 0.5, 400, 2**60, 1e200, [1], {}]


@cache
def model_of(form):
    return fit(*FORMS[form])


def first_task(form, person):
    return FORMS[form][0].filter(id=person, trip=1).to_dicts()


def same(found, expected):
    close = {name: pytest.approx(expected[name], rel=1e-12) for name in ("probabilities", "logsum")}
    return found == expected | close and repr(found["task"]) == repr(expected["task"])


@pytest.mark.parametrize("form", ["wide", "long", "long with no labels", "long with codes", "neural"])
def test_plain_rows_take_it(form):
    rows, model = first_task(form, 1), model_of(form)
    assert same(in_plain_python(model, rows), model.predict(rows).records()[0])
    respelled = [{name.upper(): cell for name, cell in row.items()} | {"unread": None} for row in rows]
    assert same(in_plain_python(model, respelled), model.predict(rows).records()[0])


def edited(rows, data):
    """Return a copy of the rows with up to two edits."""
    rows = deepcopy(rows)
    for _ in range(data.draw(st.integers(0, 2))):
        row = data.draw(st.sampled_from(rows))
        name = data.draw(st.sampled_from(sorted(row)))
        match data.draw(st.sampled_from(["set", "set", "drop", "rename", "double", "repeat"])):
            case "set":
                row[name] = data.draw(st.sampled_from(CELLS))
            case "drop":
                del row[name]
            case "rename":
                row[name.upper()] = row.pop(name)
            case "double":
                row[f" {name}"] = 1
            case "repeat":
                rows.append(dict(row))
    return rows


def general_answer(model, rows):
    """Return what `predict` gives, or None where it refuses."""
    try:
        return model.predict(rows)
    except InputError:
        return None


def check_an_answer(record, general):
    assert general is not None, "It answered what is refused."
    assert (len(general.records()), general.warnings) == (1, [])
    assert same(record, general.records()[0])


def check_what_was_declined(general, is_plain):
    """The general path must answer or refuse it, and plain rows are declined only for the sake of a warning."""
    if is_plain:
        assert general.warnings, "It declined plain rows."
    if general is not None:
        for record in general.records():
            assert sum(record["probabilities"].values()) == pytest.approx(1)


@pytest.mark.parametrize("form", FORMS)
def test_it_answers_as_the_general_path_or_leaves_the_rows_to_it(form):
    model = model_of(form)
    takes_form = form not in LEFT_TO_THE_GENERAL_PATH
    answered = []

    @given(person=st.integers(1, 150), data=st.data())
    @settings(max_examples=150)
    def check(person, data):
        original = first_task(form, person)
        rows = edited(original, data)
        as_sent = repr(rows)  # unlike ==, it tells 1 from 1.0 and True
        record = in_plain_python(model, rows)
        assert repr(rows) == as_sent

        general = general_answer(model, rows)
        if record is None:
            is_unchanged = as_sent == repr(original)
            is_complete = all(None not in row.values() for row in rows)
            check_what_was_declined(general, is_plain=takes_form and is_unchanged and is_complete)
        else:
            check_an_answer(record, general)
        answered.append(record is not None)

    check()
    if takes_form:
        assert sum(answered) >= LEAST_SHARE_ANSWERED * len(answered)
