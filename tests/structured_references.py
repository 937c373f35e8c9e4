"""The published fits with nests, scales, non-linear utilities and large choice sets, as tastemix is told them."""

import json
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl

from tastemix.models import fit

from .conftest import public_file, public_table

WIDE_TIME = {"train": "TRAIN_TT / 100", "swissmetro": "SM_TT / 100", "car": "CAR_TT / 100"}
WIDE_COST = {"train": "TRAIN_CO * (GA == 0) / 100", "swissmetro": "SM_CO * (GA == 0) / 100", "car": "CAR_CO / 100"}
CONSTANTS = {"train": {"asc_train": "1"}, "car": {"asc_car": "1"}}
SIZE = (
    "theta * log(RETAIL_EMP + NONRETAIL_EMP"
    " * exp(nonretail_high_income * (INCOME > 50000) + nonretail_low_income * (INCOME <= 50000)))"
)
DESTINATION = {
    "plus": {"*": SIZE},
    "parameters": {"theta": {"start": 1}, "nonretail_high_income": {}, "nonretail_low_income": {}},
}

# These are the sections for the references whose utilities are written as whole expressions.
NON_LINEAR = {
    "swissmetro_nested_bottom_normalised": {
        "utilities": {"*": {"b_time": "time", "b_cost": "cost"}} | CONSTANTS,
        "utility_scale": "scale_parameter",
    },
    "swissmetro_scale_by_group": {
        "utilities": {"*": {"b_time": "time"}} | CONSTANTS,
        "plus": {"*": "-cost"},
        "utility_scale": "scale_not_group3 * (GROUP != 3) + scale_group3 * (GROUP == 3)",
        "parameters": {name: {"bounds": [0, None]} for name in ("scale_not_group3", "scale_group3")},
    },
    "swissmetro_box_cox": {
        "utilities": {"*": {"b_time": "boxcox(time, boxcox_parameter)", "b_cost": "cost"}} | CONSTANTS,
        "parameters": {"boxcox_parameter": {}},
    },
    "exampville_destination_size": {"utilities": {"*": {"b_distance": "AUTO_DIST"}}} | DESTINATION,
    "exampville_destination_logsum": {"utilities": {"*": {"b_logsum": "MODE_LOGSUM", "b_distance": "AUTO_DIST"}}}
    | DESTINATION,
}


class Case(NamedTuple):
    reference: dict
    table: pl.DataFrame
    spec: dict


@cache
def references():
    files = ("references.json", "references_structure.json")
    return {entry["id"]: entry for name in files for entry in json.loads(public_file(name).read_text())}


def case(name):
    """Each nest's parameter is declared under its published name, with no start and only its natural bounds."""
    reference = references()[name]
    written = reference["specification"]
    table, data = _table_and_data(reference)
    spec = {"data": data, "parameters": {}}
    if name in NON_LINEAR:
        spec |= NON_LINEAR[name]
        if data["layout"] == "wide":
            data["attributes"] = {"time": WIDE_TIME, "cost": WIDE_COST}
    else:
        spec["utilities"] = {"*" if key == "all" else key: terms for key, terms in written["utilities"].items()}
    spec["fixed"] = written.get("fixed_parameters", {})
    spec["nests"], declared = _nests(written)
    spec["parameters"] = spec["parameters"] | declared
    return Case(reference, table, spec)


def _table_and_data(reference):
    written = reference["specification"]
    table = public_table(reference["data_file"])
    data = {"layout": written["layout"], "choice": written.get("choice_column"), "filter": reference["row_filter"]}
    if written["layout"] == "choosers_and_alternatives":
        table = _crossed(table, reference)
        data |= {"layout": "long", "choice": "chosen", "task": "chooser", "alternative": written["alternative_column"]}
    elif written["layout"] == "long":
        data |= {"task": written["situation_column"], "alternative": written["alternative_column"]}
    else:
        data |= {"alternatives": written["alternatives"], "availability": written["availability"]}
    if join := written.get("join"):
        table = table.join(public_table(join["file"]), left_on=join["left_on"], right_on=join["right_on"])
    return table, data


def _crossed(choosers, reference):
    """Return a row for each chooser and alternative."""
    written = reference["specification"]
    if reference["row_filter"]:
        choosers = choosers.filter(pl.sql_expr(reference["row_filter"]))
    alternative = written["alternative_column"]
    table = choosers.with_row_index("chooser").join(public_table(written["alternatives_file"]), how="cross")
    table = table.with_columns(chosen=pl.col(written["choice_column"]) == pl.col(alternative))
    if pairs := written.get("pair_file"):
        own_key, their_key = pairs["chooser_key"]
        keys = {"left_on": [own_key, alternative], "right_on": [their_key, pairs["alternative_key"]]}
        table = table.join(public_table(pairs["file"]), **keys, maintain_order="left")
    if "derived_columns" in written:
        table = table.with_columns(MODE_LOGSUM=_mode_logsums(table))
    return table


def _mode_logsums(table):
    reference, trips, spec = case("exampville_mode_nested_3_level")
    model = fit(trips, spec | {"fixed": reference["coefficients"]})
    return model.predict(table).frame()["logsum"]


def _nests(written):
    """Return the `nests` section, and the parameters that it reads."""
    nests = {}
    declared = {}

    def add(name, members, parameter, convention):
        is_mu = convention == "mu"
        nests[name] = {"members": members, "lambda": f"1 / {parameter}" if is_mu else parameter}
        declared[parameter] = {"bounds": [1, None] if is_mu else [0, 1]}

    def add_children(children, convention):
        for child in children:
            if isinstance(child, dict):
                members = [one["name"] if isinstance(one, dict) else one for one in child["children"]]
                add(
                    f"{child['name']} nest", [_as_member(one, child) for one in members], child["parameter"], convention
                )
                add_children(child["children"], convention)

    if tree := written.get("nest_tree"):
        add_children(tree["root"], tree["convention"])
    for name, nest in written.get("nests", {}).items():
        add(name, nest["alternatives"], nest["parameter"], "mu")
    if crossed := written.get("cross_nests"):
        for name, nest in crossed["nests"].items():
            add(name, nest["allocations"], nest["parameter"], crossed["convention"])
        if "alpha_existing" in written.get("bounds", {}):
            declared["alpha_existing"] = {"bounds": [0, 1]}
    return nests, declared


def _as_member(name, nest):
    """A published nest may have the name of an alternative, so ours all end in a word of their own."""
    is_nest = any(isinstance(child, dict) and child["name"] == name for child in nest["children"])
    return f"{name} nest" if is_nest else name


def sampled(table, stratum, each, seed):
    """Keep the chosen row and others up to `each` in every stratum, with McFadden's correction for that."""
    lots = pl.when("chosen").then(-1.0).otherwise(pl.Series(np.random.default_rng(seed).random(len(table))))
    groups = ("chooser", stratum)
    table = table.with_columns(lot=lots, correction=(pl.len().over(groups) / each).log())
    return table.filter(pl.col("lot").rank("ordinal").over(groups) <= each)
