"""Warn of a forecast on rows whose utilities have different scales."""

import numpy as np

from ...data.choices import Choices
from ...errors import Problem, some
from ...serving.engine import Engine


def mixed_scales(engine: Engine, choices: Choices) -> list[Problem]:
    """People respond more or less strongly in a survey than in life, so rows of both kinds forecast neither."""
    columns = [repr(column.name) for column in engine.inputs.context if column.scales]
    if not columns:
        return []
    scales = engine.design.checked_scale(choices)[choices.weight > 0]
    if np.isclose(scales.min(), scales.max()):
        return []
    detail = (
        f"These rows have scales from {scales.min():.3g} to {scales.max():.3g}, by {some(columns)}, so they respond "
        f"to a change with different strengths. If that marks a survey, set {some(columns)} in every row as for real "
        "choices, or filter to the rows of real choices."
    )
    return [Problem("mixed_scales", detail)]
