"""Start the service, fit MDN-Logit on a generated survey over HTTP, and show its answers beside the truth."""

import os
import socket
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
import psutil
from rich.console import Console
from rich.table import Table
from scipy.special import softmax

from tastemix.client import Client, RemoteModel
from tastemix.models.truths import sixteen_groups

TRIP = {"cost": np.array([8.0, 14.0]), "time": np.array([6.0, 4.0]), "wait": np.array([1.0, 0.0])}  # transit, car
SHOWN_GROUPS = [0, 5, 10, 15]
TRUE_PEOPLE = 160_000

console = Console()


@contextmanager
def service() -> Iterator[Client]:
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("TASTEMIX_")}
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        command = [sys.executable, "-m", "tastemix.cli", "serve", "--port", str(port), "--data-dir", folder]
        process = psutil.Popen(command, stdout=log, stderr=log, env=environment)
        try:
            while process.poll() is None:
                with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            else:
                log.seek(0)
                sys.exit(f"The service did not start:\n{log.read()}")
            yield Client(f"127.0.0.1:{port}")
        finally:
            stop(process)


def stop(process: psutil.Popen) -> None:
    """Wait for its worker too, since Windows cannot delete the data folder while that has files open."""
    if process.poll() is None:
        descendants = process.children(recursive=True)
        process.terminate()
        process.wait()
        psutil.wait_procs(descendants, timeout=15)


def show_predictions(model: RemoteModel, random: np.random.Generator) -> None:
    table = Table("age", "income", "gender", "fitted", "true", title="Probability of taking the car")
    for number in SHOWN_GROUPS:
        group = sixteen_groups.GROUPS[number]
        rows = [
            group | {"task": 1, "alternative": mode} | {name: values[slot] for name, values in TRIP.items()}
            for slot, mode in enumerate(["transit", "car"])
        ]
        (fitted,) = model.ask("predict", rows)["predictions"]
        tastes = sixteen_groups.tastes(random, np.full(TRUE_PEOPLE, number))
        utility = sixteen_groups.utility(tastes["b_time"][:, None], tastes["b_wait"][:, None], **TRIP)
        true = softmax(utility, axis=1)[:, 1].mean()
        table.add_row(*map(str, group.values()), f"{fitted['probabilities']['car']:.3f}", f"{true:.3f}")
    console.print(table)


def show_value_of_time(model: RemoteModel, random: np.random.Generator) -> None:
    fitted = model.ask("vot", uncertainty=True)["overall"]
    everybody = np.arange(TRUE_PEOPLE) % len(sixteen_groups.GROUPS)
    true = -sixteen_groups.tastes(random, everybody)["b_time"]  # the cost coefficient is -1
    table = Table("", "fitted", "90% interval", "true", title="Value of time across people")
    rows = [("mean", fitted["mean"], fitted["intervals"]["mean"], true.mean())]
    for level, value in fitted["quantiles"].items():
        interval = fitted["intervals"]["quantiles"][level]
        rows.append((f"{float(level):.0%} are below", value, interval, np.quantile(true, float(level))))
    for label, value, (low, high), truth in rows:
        table.add_row(label, f"{value:.2f}", f"{low:.2f} to {high:.2f}", f"{truth:.2f}")
    console.print(table)


def main() -> None:
    random = np.random.default_rng(0)
    with service() as client:
        console.print("Fitting 10 choices between transit and car by each of 4,000 people.")
        model = client.fit(*sixteen_groups.generate(people=4000, tasks=10), name="demo")
        show_predictions(model, random)
        show_value_of_time(model, random)


if __name__ == "__main__":
    main()
