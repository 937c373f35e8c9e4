"""What the package asks for is what the tests ran on."""

import tomllib

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from .paths import ROOT


def test_each_lower_bound_is_the_version_in_the_constraints():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    pins = (ROOT / "constraints.txt").read_text().splitlines()
    lowest = [
        f"{canonicalize_name(requirement.name)}=={bound.version}"
        for requirement in map(Requirement, project["dependencies"] + project["optional-dependencies"]["s3"])
        for bound in requirement.specifier
        if bound.operator == ">="
    ]
    assert lowest
    assert set(lowest) <= set(pins)
