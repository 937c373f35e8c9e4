"""The examples in the docs run as written."""

import json
import re
import shutil

from benchmarks.common import ROOT
from tastemix.api.examples import SPEC


def code_block(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[-1]


def test_the_library_example(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    exec(code_block("docs/api.md", "python"), names := {})
    assert "<svg" in (tmp_path / "report.html").read_text()
    assert names["model"].manifest.warnings == []


def test_the_openapi_page_shows_the_example_spec():
    assert json.loads((ROOT / "examples" / "commute.json").read_text()) == SPEC
