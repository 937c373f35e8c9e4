"""Answers, as the routes give them in JSON, laid out as data frames. With `by`, the rows are the segments'."""

from collections.abc import Callable, Iterator
from typing import Any, Literal

import polars as pl

Json = dict[str, Any]
Route = Literal["coefficients", "vot", "wtp", "elasticities", "scenario"]

_PERCENTILES = {"p05": "0.05", "p25": "0.25", "p75": "0.75", "p95": "0.95"}


def answer_frame(route: Route, answer: Json) -> pl.DataFrame:
    rows_of = _ROWS[route]
    rows = []
    for part in answer["segments"] or [answer]:
        for row in rows_of(part):
            rows.append({f"by {name}" if name in row else name: v for name, v in part.get("group", {}).items()} | row)
    return _frame(rows)


def parameters_frame(manifest: Json) -> pl.DataFrame:
    return _frame([{"parameter": name} | one for name, one in manifest["parameters"].items()])


def comparison_frame(comparison: Json) -> pl.DataFrame:
    """Each model's test log-likelihood, its gain over the baseline with a 90% interval, and its figures."""
    rows = []
    for label, model in comparison["models"].items():
        gain, row = model["against_baseline"], {"model": label}
        row |= {"test_log_likelihood": model["metrics"]["test"]["log_likelihood"], "gain": gain["estimate"]}
        row |= dict(zip(("gain_low", "gain_high"), gain["interval"], strict=True))
        rows.append(row | {name: figure["value"] for name, figure in model["figures"].items()})
    return _frame(rows)


def _frame(rows: list[Json]) -> pl.DataFrame:
    frame = pl.DataFrame(rows, infer_schema_length=None)
    return frame.with_columns(pl.col(pl.Null).cast(pl.Float64))


def _estimate(column: str, record: Json | None, *path: str) -> Json:
    """One figure and, where the answer has intervals, its `_low` and `_high`."""

    def at(value: Any) -> Any:
        for key in path:
            value = value and value.get(key)
        return value

    if not (record and record.get("intervals")):
        return {column: at(record)}
    low, high = at(record["intervals"]) or (None, None)
    return {column: at(record), f"{column}_low": low, f"{column}_high": high}


def _spread(spread: Json) -> Json:
    percentiles = {name: (spread["quantiles"] or {}).get(level) for name, level in _PERCENTILES.items()}
    return (
        _estimate("median", spread, "median") | _estimate("mean", spread, "mean") | {"sd": spread["sd"]} | percentiles
    )


def _coefficients(part: Json) -> Iterator[Json]:
    for name, spread in part["coefficients"].items():
        yield {"coefficient": name, **_spread(spread), "share_positive": spread["share_positive"]}


def _ratios(part: Json) -> Iterator[Json]:
    for name, ratio in [("overall", part["overall"]), *part["alternatives"].items()]:
        yield {
            "alternative": name,
            **_spread(ratio),
            "share_defined": ratio["share_defined"],
            "weight": ratio["weight"],
        }


def _elasticities(part: Json) -> Iterator[Json]:
    for changed, responses in part["elasticities"].items():
        for affected in responses:
            yield {"changed": changed, "affected": affected} | _estimate(
                "elasticity", part, "elasticities", changed, affected
            )


def _scenario(part: Json) -> Iterator[Json]:
    row, welfare = {"weight": part["weight"]}, part["welfare"]
    for name in part["scenario"]["shares"]:
        row |= {f"{state}_share_{name}": part[state]["shares"][name] for state in ("base", "scenario")}
    row |= _estimate("welfare_total", welfare, "total") | _estimate("welfare_mean", welfare, "mean")
    row |= {"share_defined": welfare and welfare["share_defined"]}
    row |= {name: (part["outcomes"] or {}).get(name) for name in ("share_gaining", "share_losing")}
    yield row | _estimate("revenue_change", part["change"], "total_revenue")


_ROWS: dict[Route, Callable[[Json], Iterator[Json]]] = {
    "coefficients": _coefficients,
    "vot": _ratios,
    "wtp": _ratios,
    "elasticities": _elasticities,
    "scenario": _scenario,
}
