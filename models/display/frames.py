"""Lay out answers, as the routes give them in JSON, as data frames."""

from collections.abc import Callable, Iterator
from typing import Any, Literal

import polars as pl

Json = dict[str, Any]
Route = Literal["coefficients", "vot", "wtp", "elasticities", "scenario"]

_PERCENTILES = {"p05": "0.05", "p25": "0.25", "p75": "0.75", "p95": "0.95"}


def answer_frame(route: Route, answer: Json) -> pl.DataFrame:
    """Tabulate the answer's segments if the query had `by`, or else the whole population."""
    rows_of = _ROWS[route]
    parts = answer["segments"] or [answer]
    rows = []
    for part in parts:
        for row in rows_of(part):
            rows.append(_group_columns(part.get("group", {}), row) | row)
    return _frame(rows)


def parameters_frame(manifest: Json) -> pl.DataFrame:
    return _frame([{"parameter": name} | parameter for name, parameter in manifest["parameters"].items()])


def comparison_frame(comparison: Json) -> pl.DataFrame:
    """Tabulate each model's test log-likelihood, its gain over the baseline with its interval, and its figures."""
    rows = []
    for label, model in comparison["models"].items():
        gain = model["against_baseline"]
        low, high = gain["interval"]
        fit = {
            "model": label,
            "test_log_likelihood": model["metrics"]["test"]["log_likelihood"],
            "gain": gain["estimate"],
            "gain_low": low,
            "gain_high": high,
        }
        figures = {name: figure["value"] for name, figure in model["figures"].items()}
        rows.append(fit | figures)
    return _frame(rows)


def _frame(rows: list[Json]) -> pl.DataFrame:
    """Build the frame. A column that holds only nulls is taken to be of numbers."""
    frame = pl.DataFrame(rows, infer_schema_length=None)
    return frame.with_columns(pl.col(pl.Null).cast(pl.Float64))


def _group_columns(group: Json, row: Json) -> Json:
    """Return the columns that name a segment. One whose name the row already uses gets "by" in front."""
    columns = {}
    for name, level in group.items():
        column = f"by {name}" if name in row else name
        columns[column] = level
    return columns


def _lookup(record: Any, *path: str) -> Any:
    """Follow a path of keys. The result is None if any step is missing."""
    for key in path:
        if record is None:
            return None
        record = record.get(key)
    return record


def _estimate(column: str, record: Json | None, *path: str) -> Json:
    """Return the figure at `path` and, where the record has intervals, its `_low` and `_high`."""
    columns = {column: _lookup(record, *path)}
    intervals = _lookup(record, "intervals")
    if intervals:
        low, high = _lookup(intervals, *path) or (None, None)
        columns[f"{column}_low"] = low
        columns[f"{column}_high"] = high
    return columns


def _spread(spread: Json) -> Json:
    percentiles = {name: _lookup(spread, "quantiles", level) for name, level in _PERCENTILES.items()}
    return {
        **_estimate("median", spread, "median"),
        **_estimate("mean", spread, "mean"),
        "sd": spread["sd"],
        **percentiles,
    }


def _coefficient_rows(part: Json) -> Iterator[Json]:
    for name, spread in part["coefficients"].items():
        yield {"coefficient": name, **_spread(spread), "share_positive": spread["share_positive"]}


def _ratio_rows(part: Json) -> Iterator[Json]:
    for name, ratio in [("overall", part["overall"]), *part["alternatives"].items()]:
        yield {
            "alternative": name,
            **_spread(ratio),
            "share_defined": ratio["share_defined"],
            "weight": ratio["weight"],
        }


def _elasticity_rows(part: Json) -> Iterator[Json]:
    for changed, responses in part["elasticities"].items():
        for affected in responses:
            elasticity = _estimate("elasticity", part, "elasticities", changed, affected)
            yield {"changed": changed, "affected": affected, **elasticity}


def _scenario_rows(part: Json) -> Iterator[Json]:
    shares = {}
    for name, share in part["scenario"]["shares"].items():
        shares[f"base_share_{name}"] = part["base"]["shares"][name]
        shares[f"scenario_share_{name}"] = share
    yield {
        "weight": part["weight"],
        **shares,
        **_estimate("welfare_total", part["welfare"], "total"),
        **_estimate("welfare_mean", part["welfare"], "mean"),
        "share_defined": _lookup(part, "welfare", "share_defined"),
        "share_gaining": _lookup(part, "outcomes", "share_gaining"),
        "share_losing": _lookup(part, "outcomes", "share_losing"),
        **_estimate("revenue_change", part["change"], "total_revenue"),
        "revenue_change_where_defined": _lookup(part, "welfare", "revenue_change"),
    }


_ROWS: dict[Route, Callable[[Json], Iterator[Json]]] = {
    "coefficients": _coefficient_rows,
    "vot": _ratio_rows,
    "wtp": _ratio_rows,
    "elasticities": _elasticity_rows,
    "scenario": _scenario_rows,
}
