"""Swissmetro's nested and cross-nested fits, with errors, beside Biogeme's."""

import json
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from tastemix import models
from tests.paths import DATA, ROOT
from tests.public_data import swissmetro
from tests.surveys import log_likelihood

from ..common import show, timed

BIOGEME_PYTHON = ROOT / ".venv" / "biogeme" / "bin" / "python"
STRUCTURES = {
    "Nested": {"nests": {"existing": {"members": ["train", "car"]}}},
    "Cross-nested": {
        "parameters": {"alpha": {"bounds": [0, 1]}},
        "nests": {
            "existing": {"members": {"train": "alpha", "car": 1}},
            "public": {"members": {"train": "1 - alpha", "swissmetro": 1}},
        },
    },
}


def theirs() -> dict[str, tuple[float, float]]:
    command = [BIOGEME_PYTHON, Path(__file__).with_name("biogeme_fits.py"), (DATA / "swissmetro.dat").resolve()]
    with tempfile.TemporaryDirectory() as folder:  # Biogeme writes its settings where it runs.
        return json.loads(subprocess.check_output(command, cwd=folder, stderr=subprocess.DEVNULL).splitlines()[-1])


def rows() -> Iterator[list[str]]:
    table, spec = swissmetro()
    utilities = {"*": spec["utilities"]["*"], "train": {"asc_train": "1"}, "car": {"asc_car": "1"}}
    spec |= {"utilities": utilities, "model": {"family": "mnl"}, "characteristics": {}}
    spec["data"] |= {"filter": "PURPOSE in [1, 3] and CHOICE != 0", "person": None}
    for label, (peer_seconds, peer_log_likelihood) in theirs().items():
        runs = [timed(partial(models.fit, table, spec | STRUCTURES[label])) for _ in range(3)]
        model, seconds = min(runs, key=lambda run: run[1])
        yield [
            label,
            f"{seconds:.2f} / {peer_seconds:.2f}",
            f"{peer_seconds / seconds:.1f}x",
            f"{log_likelihood(model):,.3f} / {peer_log_likelihood:,.3f}",
        ]


def main() -> None:
    show("Ours / Biogeme's, the best of three", ["Fit", "Seconds", "Ratio", "Log-likelihood"], rows())
