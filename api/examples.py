"""Request bodies for the OpenAPI page. They work on the table in `examples/commute.csv`."""

from typing import Any

from fastapi import Body

SPEC = {
    "data": {
        "choice": "mode",
        "alternatives": ["bus", "car"],
        "attributes": {"time": {"bus": "bus_time", "car": "car_time"}, "cost": {"bus": "bus_cost", "car": "car_cost"}},
        "person": "person",
    },
    "utilities": {"*": {"b_time": "time", "b_cost": "cost"}, "car": {"asc_car": "1"}},
    "characteristics": {"income": "category"},
    "model": {"family": "mdn_logit", "random": {"b_time": {"sign": "negative"}}},
}
ROWS = [{"bus_time": 40, "bus_cost": 2, "car_time": 25, "car_cost": 6, "income": "high"}]
DATASET = "the id that POST /datasets gave"


def example(**body: Any) -> Any:
    return Body(examples=[body])
