"""A fitted model, and the questions that it answers."""

import io
import json
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from .data.sources import loaded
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

GRAPH_FILE = "model.onnx"
MANIFEST_FILE = "manifest.json"
REPLICATES_FILE = "replicates.npy"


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
        self.manifest = manifest
        self.graph = graph
        self.engine = Engine(manifest, graph, replicates, training_table)

    @cached_property
    def one_task(self) -> OneTask:
        """The gateway's shortcut for predicting one plain task."""
        return OneTask(self.engine)

    def predict(self, table: Any, **options: Any) -> Predictions:
        """Predict each task's choice probabilities, and its logsum where the model has one."""
        return predict(self.engine, table, PredictQuery.read(options))

    def coefficients(self, table: Any = None, **options: Any) -> CoefficientsAnswer:
        """Summarise how tastes are distributed across a population."""
        return coefficients(self.engine, table, CoefficientsQuery.read(options))

    def vot(self, table: Any = None, **options: Any) -> RatioAnswer:
        """Summarise how the value of time is distributed across a population."""
        return value_of_time(self.engine, table, VotQuery.read(options))

    def wtp(self, table: Any = None, **options: Any) -> RatioAnswer:
        """Summarise the willingness to pay for an attribute. For a discrete step, write `from_=` and `to=`."""
        return willingness_to_pay(self.engine, table, WtpQuery.read(options))

    def elasticities(self, table: Any = None, **options: Any) -> ElasticitiesAnswer:
        """Find the own and cross elasticities of demand with respect to an attribute."""
        return elasticities(self.engine, table, ElasticitiesQuery.read(options))

    def scenario(self, table: Any = None, **options: Any) -> ScenarioAnswer:
        """Compare shares and welfare before and after a change to the alternatives."""
        return scenario(self.engine, table, ScenarioQuery.read(options))

    def simulate(self, table: Any, **options: Any) -> Simulated:
        """Draw a choice for each task."""
        return simulate(self.engine, table, SimulateQuery.read(options))

    def calibrate(self, table: Any = None, **options: Any) -> Model:
        """Return a copy whose predicted shares on the table meet the targets in `shares`."""
        manifest, graph = calibrate(self.engine, table, CalibrateQuery.read(options))
        return Model(manifest, graph, self.engine.replicates, self.engine.training_table)

    def standalone(self) -> bytes:
        """Return an ONNX file that takes the table's own columns."""
        return standalone_graph(self.manifest, self.graph)

    def parameters(self) -> pl.DataFrame:
        """Return the estimates with their standard errors, and warn of any doubts about the fit."""
        warn_of(doubts(self.engine))
        return parameters_frame(self.manifest.model_dump(include={"parameters"}))

    def summary(self) -> Text:
        """Describe the estimates, the fit and the warnings. With the training data, add how tastes are spread."""
        capabilities = self.engine.capabilities
        has_tastes = bool(capabilities.coefficients or capabilities.sensitivities)
        tastes = None
        if has_tastes and self.engine.training_table is not None:
            tastes = self.coefficients().model_dump()
        return summary(self.manifest.model_dump(), tastes)

    def __repr__(self) -> str:
        return summary(self.manifest.model_dump(), None)

    def report(self, title: str | None = None, **options: Any) -> Html:
        """Write a self-contained HTML page. `attribute`, `cost` and `scale` say which value of time it shows."""
        from .report.model_report import model_report  # Matplotlib is slow to import.

        return Html(model_report(self.engine, Focus.read(options), title))

    def with_manifest(self, manifest: Manifest) -> Model:
        return Model(manifest, self.graph, self.engine.replicates, self.engine.training_table)

    def files(self) -> dict[str, bytes]:
        """Return the content of each file of the stored model, by name."""
        files = {GRAPH_FILE: self.graph, MANIFEST_FILE: self.manifest.model_dump_json().encode()}
        if self.engine.replicates is not None:
            content = io.BytesIO()
            np.save(content, self.engine.replicates, allow_pickle=False)
            files[REPLICATES_FILE] = content.getvalue()
        return files

    @classmethod
    def from_files(cls, read: Callable[[str], bytes], training_table: Callable[[], Any] | None = None) -> Model:
        """Open a stored model, given a function that returns the content of a file by its name."""
        manifest = Manifest.read(json.loads(read(MANIFEST_FILE)))
        replicates = None
        if manifest.uncertainty:
            replicates = np.load(io.BytesIO(read(REPLICATES_FILE)), allow_pickle=False)
        return cls(manifest, read(GRAPH_FILE), replicates, training_table)

    def save(self, folder: str | Path) -> None:
        """Write the files into a folder that holds no model yet."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        for name, content in self.files().items():
            with Path(folder, name).open("xb") as file:
                file.write(content)

    @classmethod
    def load(cls, folder: str | Path, training_table: Any = None) -> Model:
        """Open a saved model. With its training table, it can summarise that population and make a report."""

        def read(name: str) -> bytes:
            return Path(folder, name).read_bytes()

        table = loaded(training_table)
        if table is None:
            return cls.from_files(read)
        return cls.from_files(read, lambda: table)
