"""A fitted model, and the questions that it answers."""

import io
import json
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from .data.columns import loaded
from .display.frames import parameters_frame
from .display.text import Html, Text, summary
from .errors import warn_of
from .queries.calibration import CalibrateQuery, calibrate
from .queries.coefficients import CoefficientsAnswer, CoefficientsQuery, coefficients
from .queries.elasticities import ElasticitiesAnswer, ElasticitiesQuery, elasticities
from .queries.parts.focus import Focus
from .queries.predict import Predictions, PredictQuery, predict
from .queries.scenario import ScenarioAnswer, ScenarioQuery, scenario
from .queries.simulate import Simulated, SimulateQuery, simulate
from .queries.vot import RatioAnswer, VotQuery, WtpQuery, value_of_time, willingness_to_pay
from .serving.engine import Engine
from .serving.one_task import OneTask
from .serving.population import doubts
from .stored.manifest import Manifest
from .stored.standalone import standalone_graph

GRAPH_FILE, MANIFEST_FILE, REPLICATES_FILE = "model.onnx", "manifest.json", "replicates.npy"


class Model:
    """Each question takes a table in the training layout, and the options of its route as keywords.

    Those that summarise default to the training data, where `training_table` can supply it.
    """

    def __init__(
        self,
        manifest: Manifest,
        graph: bytes,
        replicates: np.ndarray | None,
        training_table: Callable[[], Any] | None = None,
    ) -> None:
        self.manifest, self.graph = manifest, graph
        self.engine = Engine(manifest, graph, replicates, training_table)

    @cached_property
    def one_task(self) -> OneTask:
        return OneTask(self.engine)

    def predict(self, table: Any, **options: Any) -> Predictions:
        return predict(self.engine, table, PredictQuery.read(options))

    def coefficients(self, table: Any = None, **options: Any) -> CoefficientsAnswer:
        return coefficients(self.engine, table, CoefficientsQuery.read(options))

    def vot(self, table: Any = None, **options: Any) -> RatioAnswer:
        return value_of_time(self.engine, table, VotQuery.read(options))

    def wtp(self, table: Any = None, **options: Any) -> RatioAnswer:
        """For a discrete step, write `from_=` and `to=`."""
        return willingness_to_pay(self.engine, table, WtpQuery.read(options))

    def elasticities(self, table: Any = None, **options: Any) -> ElasticitiesAnswer:
        return elasticities(self.engine, table, ElasticitiesQuery.read(options))

    def scenario(self, table: Any = None, **options: Any) -> ScenarioAnswer:
        return scenario(self.engine, table, ScenarioQuery.read(options))

    def simulate(self, table: Any, **options: Any) -> Simulated:
        return simulate(self.engine, table, SimulateQuery.read(options))

    def calibrate(self, table: Any = None, **options: Any) -> "Model":
        """A copy whose predicted shares on the table meet the targets in `shares`."""
        manifest, graph = calibrate(self.engine, table, CalibrateQuery.read(options))
        return Model(manifest, graph, self.engine.replicates, self.engine.training_table)

    def standalone(self) -> bytes:
        """An ONNX file that takes the table's own columns."""
        return standalone_graph(self.manifest, self.graph)

    def parameters(self) -> pl.DataFrame:
        warn_of(doubts(self.engine))
        return parameters_frame(self.manifest.model_dump(include={"parameters"}))

    def summary(self) -> Text:
        """The estimates, the fit and the warnings. With the training data, also how tastes are spread."""
        capabilities = self.engine.capabilities
        has_tastes = self.engine.training_table and (capabilities.coefficients or capabilities.sensitivities)
        return summary(self.manifest.model_dump(), self.coefficients().model_dump() if has_tastes else None)

    def __repr__(self) -> str:
        return summary(self.manifest.model_dump(), None)

    def report(self, title: str | None = None, **options: Any) -> Html:
        """A self-contained HTML page. `attribute`, `cost` and `scale` say which value of time it shows."""
        from .report.model_report import model_report  # Matplotlib is slow to import

        return Html(model_report(self.engine, Focus.read(options), title))

    def files(self) -> dict[str, bytes]:
        files = {GRAPH_FILE: self.graph, MANIFEST_FILE: self.manifest.model_dump_json().encode()}
        if self.engine.replicates is not None:
            np.save(content := io.BytesIO(), self.engine.replicates, allow_pickle=False)
            files[REPLICATES_FILE] = content.getvalue()
        return files

    @classmethod
    def from_files(cls, read: Callable[[str], bytes], training_table: Callable[[], Any] | None = None) -> "Model":
        manifest = Manifest.read(json.loads(read(MANIFEST_FILE)))
        replicates = np.load(io.BytesIO(read(REPLICATES_FILE)), allow_pickle=False) if manifest.uncertainty else None
        return cls(manifest, read(GRAPH_FILE), replicates, training_table)

    def save(self, folder: str | Path) -> None:
        """Write the files into a folder that holds no model yet."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        for name, content in self.files().items():
            with Path(folder, name).open("xb") as file:
                file.write(content)

    @classmethod
    def load(cls, folder: str | Path, training_table: Any = None) -> "Model":
        """With its training table, it can summarise that population and make a report."""
        training_table = loaded(training_table)
        table = None if training_table is None else lambda: training_table
        return cls.from_files(lambda name: Path(folder, name).read_bytes(), table)
