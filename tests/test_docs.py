"""The examples in the docs run as written."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from benchmarks.common import ROOT
from benchmarks.service import COMMAND
from tastemix.api.examples import SPEC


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


def test_the_openapi_page_shows_the_example_spec():
    assert json.loads((ROOT / "examples" / "commute.json").read_text()) == SPEC
