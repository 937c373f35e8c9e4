"""Drafts of specs, and spec files."""

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tastemix.models import InputError, check, draft, fit, read_spec

from ..conftest import public_table
from ..surveys import log_likelihood, long_table, spec, wide_table
from .test_references import references

WIDE_TABLE = wide_table()
LONG_TABLE = long_table(WIDE_TABLE)


def through_a_file(table, folder, edit=lambda text: text):
    (path := folder / "spec.yaml").write_text(edit(draft(table).yaml()), encoding="utf-8")
    return read_spec(path)


def renamed(pattern):
    pairs = [name.split("_") for name in WIDE_TABLE.columns if name.endswith(("_time", "_cost"))]
    return WIDE_TABLE.rename(
        {f"{mode}_{what}": pattern.format(mode=mode, what=what, Mode=mode.title()) for mode, what in pairs}
    )


SURVEYS = {
    "car_time": WIDE_TABLE,
    "time.car": renamed("{what}.{mode}"),
    "timeCar": renamed("{what}{Mode}"),
    "Car time (each way)": renamed("{Mode} {what} (each way)"),
    "numbered choices": WIDE_TABLE.with_columns(pl.col("mode").replace_strict({"bus": 1, "car": 2, "walk": 3})).rename(
        {"mode": "Choice"}
    ),
    "long, ids restart": LONG_TABLE,
    "long, shuffled, yes and no": LONG_TABLE.with_columns(pl.col("chosen").replace_strict({0: "no", 1: "yes"})).sample(
        fraction=1, shuffle=True, seed=0
    ),
    "long, other names": LONG_TABLE.rename({"id": "RespondentID", "trip": "q", "alt": "Vehicle", "chosen": "took"}),
}


@pytest.mark.parametrize("form", SURVEYS)
def test_a_draft_is_the_spec_that_made_the_data(form, tmp_path):
    model = fit(SURVEYS[form], through_a_file(SURVEYS[form], tmp_path))
    assert log_likelihood(model) == pytest.approx(log_likelihood(fit(WIDE_TABLE, spec())))
    assert model.manifest.metrics["train"].people == 150


def test_unlabelled_alternatives_and_a_choice_of_nothing(tmp_path):
    columns = {
        f"{mode}_{what}": f"{what}{number}"
        for number, mode in enumerate(["bus", "car"], 1)
        for what in ("time", "cost")
    }
    table = (
        WIDE_TABLE.filter(pl.col("mode") != "walk")
        .select(*columns, choice=(pl.col("mode") == "car") + 1)
        .rename(columns)
    )
    assert draft(table).spec["utilities"] == {"*": {"b_time": "time", "b_cost": "cost"}}
    assert draft(table).spec["data"]["alternatives"] == {"alt1": 1, "alt2": 2}
    inside = LONG_TABLE.filter(pl.col("alt") != "walk")
    assert check(inside, through_a_file(inside, tmp_path)).choices["none"] == (WIDE_TABLE["mode"] == "walk").sum()


@pytest.mark.parametrize(
    ("file", "reference"), [("electricity_long.csv", "electricity_mnl"), ("yogurt_long.csv", "yogurt_mnl")]
)
def test_public_drafts_are_the_published_logits(file, reference, tmp_path):
    model = fit(public_table(file), through_a_file(public_table(file), tmp_path))
    assert log_likelihood(model) == pytest.approx(references()[reference]["log_likelihood"], abs=0.01)


def test_modecanada_needs_no_edit_and_swissmetro_one(tmp_path):
    canada, swiss = public_table("modecanada_long.csv"), public_table("swissmetro.dat")
    assert 5 < fit(canada, through_a_file(canada, tmp_path)).vot(attribute="ivt", scale=60).overall.mean < 30
    assert set(draft(swiss).notes) == {"alternatives", "filter", "attributes"}

    def free_with_a_pass(text):
        return text.replace("TRAIN_CO, sm: SM_CO,", "TRAIN_CO * (GA == 0), sm: SM_CO * (GA == 0),")

    model = fit(swiss, through_a_file(swiss, tmp_path, free_with_a_pass))
    assert 50 < model.vot(scale=60).overall.mean < 120
    assert not model.manifest.warnings


@given(st.lists(st.text(min_size=1, max_size=8), min_size=2, max_size=2, unique=True))
@settings(max_examples=25)
def test_any_names_stay_text_in_the_yaml(tmp_path_factory, names):
    table = LONG_TABLE.head(90).rename({"time": f"t{names[0]}", "income": f"i{names[1]}", "id": "person"}, strict=False)
    table = table.with_columns(pl.col("alt").replace({"bus": f"x{names[0]}"}))
    assert through_a_file(table, tmp_path_factory.mktemp("draft")) == draft(table).spec


def test_a_table_with_no_choices_gets_advice():
    with pytest.raises(InputError, match="needs a column called 'choice'"):
        draft(WIDE_TABLE.select("id", "age", "income"))


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.yaml", "utilities:\n  car: {a: 1}\n  car: {b: 1}\n", 'line 3: found duplicate key "car"'),
        ("a.json", '{"utilities": {"car": {}, "car": {}}}', "'car' appears twice"),
        ("a.yaml", "utilities:\n  *: {b: time}\n", r"line 2.*Write \* in quotes"),
        ("a.json", '{"data": }', "line 1 column 10"),
        ("a.yaml", "id,mode\n1,car\n", "is not a spec"),
    ],
)
def test_a_wrong_spec_file_is_refused_with_the_place(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=cause):
        read_spec(tmp_path / name)


def test_yaml_keeps_no_and_numbers_as_names(tmp_path):
    (tmp_path / "a.yml").write_text("\ufeffalternatives: {no: 0, 1: 1}\r\n", encoding="utf-8")
    assert read_spec(tmp_path / "a.yml") == {"alternatives": {"no": 0, "1": 1}}
