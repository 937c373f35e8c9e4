"""What a fit says of its structure: which parameters are at a bound, and whether each nest is one."""

from typing import NamedTuple

import scipy

from ...data.nesting import ROOT, Node
from ...errors import Problem, some
from ...spec.spec import Spec
from ...stored.manifest import NestFinding, Parameter, ZTest
from .module import LESS_PARENT, Structure

_ROUNDING = 1e-9
_AT_BOUND = "At its {} bound, where errors mislead."


class Findings(NamedTuple):
    parameters: dict[str, Parameter]
    nests: dict[str, NestFinding]
    inconsistency: str | None  # Why the model is not consistent with utility maximisation, if it is not.
    warnings: list[Problem]


def findings(structure: Structure, spec: Spec, parameters: dict[str, Parameter], degrees_of_freedom: float) -> Findings:
    """`parameters` holds all that the structure reports, with errors. The gaps between lambdas become tests here."""
    parameters = dict(parameters)
    sides = structure.at_bounds()
    for name, side in sides.items():
        note = _AT_BOUND.format("upper" if side > 0 else "lower")
        parameters[name] = Parameter(estimate=parameters[name].estimate, note=note)

    nests = {}
    above_parent = []
    nodes = [] if structure.nests is None else structure.nests.tree.nodes
    for node in nodes[ROOT + 1 :]:
        gap = parameters.pop(node.lambda_name + LESS_PARENT, None)
        if gap is None:
            continue
        made_of = spec.parameters_in([node.lambda_text]) - set(spec.fixed) if node.lambda_text else {node.lambda_name}
        if node.lambda_text and made_of <= set(sides):
            note = "Made of parameters that are at a bound." if made_of else "Fixed."
            parameters[node.lambda_name] = Parameter(estimate=parameters[node.lambda_name].estimate, note=note)

        name = node.lambda_name.removesuffix(".lambda")
        nests[name] = _finding(node, nodes[node.parent], parameters[node.lambda_name], gap, degrees_of_freedom)
        if gap.estimate > _ROUNDING:
            above_parent.append(f"'{name}' ({parameters[node.lambda_name].estimate:.3g})")

    warnings = [_at_bound(name, side, parameters[name].estimate, spec) for name, side in sides.items()]
    inconsistency = None
    if above_parent:
        inconsistency = (
            f"The lambda of {some(above_parent)} is above its parent's, or above 1, so this model is not consistent "
            "with utility maximisation."
        )
        detail = f"{inconsistency} Its logsums measure no welfare, and improving one alternative may help another."
        warnings.append(Problem("inconsistent_nests", detail))
    return Findings(parameters, nests, inconsistency, warnings)


def _finding(node: Node, parent: Node, own: Parameter, gap: Parameter, degrees_of_freedom: float) -> NestFinding:
    has_error = _safest_error(own) is not None
    return NestFinding(
        parent=None if node.parent == ROOT else parent.name,
        estimate=own.estimate,
        against_one=_test(own.estimate - 1, _safest_error(own), degrees_of_freedom),
        against_parent=_test(gap.estimate, _safest_error(gap), degrees_of_freedom) if has_error else None,
    )


def _safest_error(parameter: Parameter) -> float | None:
    return parameter.cluster_std_error or parameter.robust_std_error or parameter.std_error


def _test(difference: float, error: float | None, degrees_of_freedom: float) -> ZTest | None:
    if not error:
        return None
    z = difference / error
    return ZTest(z=z, p_value=2 * scipy.special.stdtr(degrees_of_freedom, -abs(z)))


def _at_bound(name: str, side: int, estimate: float, spec: Spec) -> Problem:
    if name in spec.parameters:
        meaning = "The data would take it further. The other errors treat it as fixed there."
    elif side > 0:
        meaning = "It equals its parent's, so its members are no closer than the parent's. The nest can go."
    else:
        meaning = "Its members are then almost perfect substitutes, which often points to a wrong nest."
    return Problem("at_bound", f"{name} is at its bound, {estimate:.3g}. {meaning}")
