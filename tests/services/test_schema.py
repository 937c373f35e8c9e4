"""Schemathesis sends what the OpenAPI page allows, and what it does not."""

import os
import subprocess
import sys
from pathlib import Path

from tastemix.api.examples import SPEC

from ..paths import ROOT

EXAMPLES = os.environ.get("TASTEMIX_TEST_SCHEMA_EXAMPLES", "8")
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
HOOKS = '''
import schemathesis

@schemathesis.hook
def before_call(context, case, kwargs):
    """Random names name nothing, so aim requests at what exists."""
    for part in (case.body, case.path_parameters):
        for name, value in {{"model": "commute", "ref": "commute", "dataset": "{dataset}"}}.items():
            if isinstance(part, dict) and isinstance(part.get(name), str):
                part[name] = value
    if case.path.startswith("/datasets/") and case.path_parameters:
        case.path_parameters["id"] = "{dataset}"
'''


def test_no_server_error_and_no_reply_outside_the_schema(start, tmp_path):
    server = start()
    table = ROOT / "examples" / "commute.csv"
    server.client.fit(table, SPEC | {"model": {"family": "mnl", "shifted": ["b_time"]}}, "commute")
    server.worker().suspend()  # so that the jobs that it makes up take no time
    (tmp_path / "aim.py").write_text(HOOKS.format(dataset=server.client.upload(table)))
    options = ["--checks", CHECKS, "--max-examples", EXAMPLES, "--seed", "0", "--suppress-health-check", "all"]
    options += ["--phases", "examples,fuzzing" if int(EXAMPLES) < 50 else "examples,coverage,fuzzing", "--no-shrink"]
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json", *options]
    environment = os.environ | {"SCHEMATHESIS_HOOKS": "aim", "PYTHONPATH": str(tmp_path)}
    try:
        result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    finally:
        server.worker().kill()
    assert result.returncode == 0, result.stdout[-20_000:]
    assert 'model="commute:1",route="/vot",status="200"' in server.http.get("/metrics").text
