import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tastemix.models.data.table import Table
from tastemix.models.spec.expressions import parse

ROW = {"x": 2.0, "y": -3.0, "z": 0.0, "brand": "Acme ", "travel time (min)": 7, "blank": None, "q#1": 4}


def value(text, **variables):
    return Table([ROW], variables).evaluate(text).numbers()[0]


def joined(parts):
    operators = ["+", "-", "*", "<", "<=", "==", "!=", ">", ">="]
    return st.one_of(
        st.builds("({} {} {})".format, parts, st.sampled_from(operators), parts),
        st.builds("((({} != 0) {} ({} != 0)))".format, parts, st.sampled_from(["and", "or"]), parts),
        st.builds("({} < {} <= {})".format, parts, parts, parts),
        st.builds("{}({}, {})".format, st.sampled_from(["min", "max"]), parts, parts),
        st.builds("({} {} [2, -3, 1])".format, parts, st.sampled_from(["in", "not in"])),
        st.builds("({}({}))".format, st.sampled_from(["abs", "-", "not "]), parts),
    )


@given(st.recursive(st.sampled_from(["x", "y", "z", "1", "0.5"]), joined, max_leaves=10))
def test_expressions_agree_with_python(text):
    assert value(text) == eval(text, dict(ROW))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("log(x) + exp(y) / sqrt(x) ** 3", math.log(2) + math.exp(-3) / 2**1.5),
        ("`travel time (min)` * `q#1`", 28),
        ("brand == 'acme' and 'b' != brand and brand in ('a', 'ACME')", 1),
        ("X +\n Y", -1),
        ("not empty(blank) and blank > 1", 0),
        ("x > 1 or blank > 1", 1),
    ],
)
def test_values(text, expected):
    assert value(text) == pytest.approx(expected)


@pytest.mark.parametrize("text", ["blank == 1", "not blank", "x > 1 and blank != 1", "blank in [1]", "min(x, blank)"])
def test_an_empty_cell_never_passes_for_a_value(text):
    assert math.isnan(value(text))


def test_variables_build_on_each_other():
    assert value("b + 1", a="x * 2", b="a * y") == -11


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os')", "x.real", "x[0]", "lambda: 1", "x if y else z", "x = 1", "x ^ 2", "x & y", "x # y", "",
        "log(x, 2)", "brand < 'a'", "x + 'a'", "x in y", "x is y", "1e999", "9" * 400, "-" * 60 + "x", "(" * 5000,
        "x+" * 9000 + "x", "category(a) * category(b)", "category(a, base=-b)", "x\0",
    ],
    ids=lambda text: text[:20],
)  # fmt: skip
def test_anything_else_is_refused(text):
    with pytest.raises(ValueError, match=r"expression|cannot|needs|must|can compare|unknown function|nested|only once"):
        parse(text)
