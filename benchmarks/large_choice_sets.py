"""CPU time and peak memory of a mixed logit's fit and report, by the number of alternatives.

    python -m benchmarks.large_choice_sets [--alternatives 100 300 1000] [--tasks-each 1 10]

Each row runs in a fresh process. Its peak is the whole process's, with the libraries and the table. It needs Linux.
"""

import argparse
import time
from collections.abc import Iterator

from tastemix.models import fit

from .common import show
from .speed.measuring import alone, peak_megabytes
from .speed.shapes import generated

_TASKS = 2000
_HEADER = ["Alternatives", "Tasks a person", "Fit and export, CPU s", "Report, CPU s", "Peak after fit, MB", "Peak, MB"]


def fit_and_report(alternatives: int, tasks_each: int) -> tuple[float, float, float]:
    """Return the CPU seconds of the fit and of the report, and the peak megabytes before the report."""
    case = generated(people=_TASKS // tasks_each, tasks=tasks_each, alternatives=alternatives)
    started = time.process_time()
    model = fit(case.table, case.spec())
    fitted = time.process_time()
    peak_after_fit = peak_megabytes()
    model.report()
    return fitted - started, time.process_time() - fitted, peak_after_fit


def rows(alternative_counts: list[int], task_counts: list[int]) -> Iterator[list[int]]:
    for tasks_each in task_counts:
        for alternatives in alternative_counts:
            figures, peak = alone(fit_and_report, alternatives, tasks_each)
            yield [alternatives, tasks_each, *map(round, figures), round(peak)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--alternatives", type=int, nargs="+", default=[100, 300, 1000])
    parser.add_argument("--tasks-each", type=int, nargs="+", default=[1, 10])
    options = parser.parse_args()
    show(f"A mixed logit on {_TASKS:,} tasks", _HEADER, rows(options.alternatives, options.tasks_each))
