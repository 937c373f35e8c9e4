"""The shortcut for one task gives the general answer, or none."""

from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tastemix.models import InputError, fit

from ..surveys import TRAITS, in_plain_python, spec
from .test_standalone import CASES, WIDE_TABLE

NEURAL = spec(characteristics=TRAITS, model={"family": "mdn_logit", "steps": 2}, estimation={"replicates": 0})
FORMS = CASES | {"neural": (WIDE_TABLE, NEURAL)}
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


@pytest.mark.parametrize("form", FORMS)
@given(person=st.integers(1, 150), data=st.data())
@settings(max_examples=150)
def test_it_never_answers_otherwise_or_hides_a_warning(form, person, data):
    rows, model = first_task(form, person), model_of(form)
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
    if (found := in_plain_python(model, rows)) is not None:
        try:
            expected = model.predict(rows)
        except InputError as error:
            pytest.fail(f"It answered what is refused: {error}")
        assert (len(expected.records()), expected.warnings) == (1, [])
        assert same(found, expected.records()[0])
