"""The examples in the docs run as written."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tastemix.api.examples import SPEC
from tastemix.models import fit, read_spec, read_table

from .paths import ROOT
from .processes import COMMAND, Service


def follow(page, folder, server=None):
    """Run a page's shell and Python examples in order, but for those that install or serve. Returns what they print."""
    printed, environment = "", os.environ | {"PATH": f"{Path(COMMAND).parent}{os.pathsep}{os.environ['PATH']}"}
    for language, code in re.findall(r"```(sh|python)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
        if re.search(r"^(make |tastemix serve|\. \.venv)", code, re.MULTILINE):
            continue
        code = code.replace("localhost:8000", f"127.0.0.1:{server.port if server else 0}")
        command = ["sh", "-ec", code] if language == "sh" else [sys.executable, "-c", code]
        result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, code + result.stderr
        printed += result.stdout
    return printed


@pytest.fixture
def folder(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    return tmp_path


def test_the_readme_and_the_python_page(folder):
    with Service(folder) as server:
        printed = follow("README.md", folder, server)
        follow("docs/python.md", folder, server)
    assert '{"model":"commute:1"' in printed
    assert "dV/dtime" in (folder / "report.html").read_text()


def test_the_tutorial_finds_what_the_true_form_of_model_does(folder):
    """Not the truth itself: one survey in ten puts that outside a 90% interval, and this survey is one."""
    printed = follow("docs/tutorial.md", folder)
    lognormal = {"family": "mixed_logit", "random": {"b_time": {"distribution": "negative_lognormal"}}}
    written = read_spec(folder / "tastes.yaml") | {"model": lognormal | {"shifted": ["b_time"]}}
    table = read_table(folder / "examples/commute.csv")
    model = fit(table, written)
    for income in ("low", "high"):
        low, high = map(float, re.search(rf"^{income} +overall +\S+ +(\S+) +(\S+)", printed, re.MULTILINE).groups())
        assert low < model.vot(table.filter(income=income), scale=60).overall.median < high


def test_the_forecasting_guide(folder):
    printed = follow("docs/forecasting.md", folder)
    welfare, revenue = (
        float(figure.replace(",", "")) for figure in re.search(r"by (\S+), and .* raises (\S+)\.", printed).groups()
    )
    assert 0 < revenue < -welfare  # those who switch lose too, and pay nothing
    assert '["bus", "car"]' in printed


def test_the_pooled_study_sends_most_of_the_buss_loss_to_the_train(folder):
    printed = follow("docs/structure.md", folder)
    trips = ast.literal_eval(re.search(r"Trips: (.*)", printed).group(1))
    assert trips["bus"] < 0 < trips["car"] < trips["train"]
    assert float(re.search(r"^public\.lambda +(\S+)", printed, re.MULTILINE).group(1)) == pytest.approx(0.5, abs=0.05)


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md"), ROOT / "examples" / "README.md"]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings], (
                    page.name,
                    anchor,
                )


def test_the_openapi_page_shows_the_example_spec():
    assert json.loads((ROOT / "examples" / "commute.json").read_text()) == SPEC
