"""Benchmarks import from the tests, and never the other way."""

import ast
import subprocess
import sys

from .paths import ROOT

DEV_ONLY = ["hypothesis", "playwright", "pytest", "schemathesis", "xlsxwriter"]


def imported_by(folder):
    """Return the modules that a folder's files import by their full names, even inside a function."""
    modules = set()
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                modules.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.level == 0:
                modules.update(f"{node.module}.{alias.name}" for alias in node.names)
    return modules


def test_tests_import_nothing_from_benchmarks():
    assert [name for name in imported_by("tests") if name.split(".")[0] == "benchmarks"] == []


def test_what_benchmarks_import_from_tests_needs_no_dev_extra():
    shared = {name.split(".")[1] for name in imported_by("benchmarks") if name.startswith("tests.")}
    assert "processes" in shared
    lines = ["import sys", f"sys.modules.update(dict.fromkeys({DEV_ONLY}))"]  # None makes an import fail
    lines += [f"import tests.{module}" for module in sorted(shared)]
    subprocess.run([sys.executable, "-c", "\n".join(lines)], cwd=ROOT, check=True)
