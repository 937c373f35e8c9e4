"""From a survey, origin-destination trips and skims to the mode split and the equity of a congestion charge."""

from pathlib import Path

import polars as pl

from tastemix.models import fit, read_spec, read_table

HERE = Path(__file__).parent
OBSERVED_SHARES = {"bus": 0.4, "car": 0.6}
CHARGE = "3 * (destination == 'centre')"

lognormal_time = {"b_time": {"distribution": "negative_lognormal"}}
mixed_logit = {"family": "mixed_logit", "random": lognormal_time, "shifted": ["b_time"]}
model = fit(HERE / "commute.csv", read_spec(HERE / "commute.json") | {"model": mixed_logit})

# One row for each origin, destination and income, with the survey's column names.
trips = read_table(HERE / "trips.csv").join(read_table(HERE / "skims.csv"), on=["origin", "destination"], how="left")
model = model.calibrate(trips, shares=OBSERVED_SHARES, weight="trips")

answer = model.scenario(
    trips,
    weight="trips",
    changes={"cost": {"car": f"cost + {CHARGE}"}},
    revenue={"car": {"scenario": CHARGE}},
    by="income",
    uncertainty=True,
)

print("Mode split")
print(
    pl.DataFrame(
        {"mode": list(OBSERVED_SHARES), "before": answer.base.shares.values(), "after": answer.scenario.shares.values()}
    )
)
print("Equity")
print(
    answer.frame().select(
        "income", "weight", "welfare_mean", "welfare_mean_low", "welfare_mean_high", "share_losing", "revenue_change"
    )
)
print(f"Welfare changes by {answer.welfare.total:,.0f}, and the charge raises {answer.change.total_revenue:,.0f}.")

Path("commute.onnx").write_bytes(model.standalone())
trips.write_csv("trips_with_skims.csv")
