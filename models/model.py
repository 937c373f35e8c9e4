"""A fitted model, and the questions that it answers."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .analysis.coefficients import CoefficientsAnswer, CoefficientsQuery, coefficients
from .analysis.elasticities import ElasticitiesAnswer, ElasticitiesQuery, elasticities
from .analysis.engine import Engine
from .analysis.population import Selection
from .analysis.predict import Predictions, predict
from .analysis.vot import VotAnswer, VotQuery, value_of_time
from .manifest import Manifest

GRAPH_FILE, MANIFEST_FILE = "model.onnx", "manifest.json"


class Model:
    """Each question takes a table in the training layout, and the options of its route as keywords.

    Those that summarise default to the training data, where `training_table` can supply it.
    """

    def __init__(self, manifest: Manifest, graph: bytes, training_table: Callable[[], Any] | None = None) -> None:
        self.manifest, self.graph = manifest, graph
        self.engine = Engine(manifest, graph, training_table)

    def predict(self, table: Any, **options: Any) -> Predictions:
        return predict(self.engine, table, Selection.read(options))

    def coefficients(self, table: Any = None, **options: Any) -> CoefficientsAnswer:
        return coefficients(self.engine, table, CoefficientsQuery.read(options))

    def vot(self, table: Any = None, **options: Any) -> VotAnswer:
        return value_of_time(self.engine, table, VotQuery.read(options))

    def elasticities(self, table: Any = None, **options: Any) -> ElasticitiesAnswer:
        return elasticities(self.engine, table, ElasticitiesQuery.read(options))

    def files(self) -> dict[str, bytes]:
        return {GRAPH_FILE: self.graph, MANIFEST_FILE: self.manifest.model_dump_json().encode()}

    def save(self, folder: str | Path) -> None:
        """Write the graph and the manifest into a folder that holds no model yet."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        for name, content in self.files().items():
            with Path(folder, name).open("xb") as file:
                file.write(content)

    @classmethod
    def load(cls, folder: str | Path) -> "Model":
        manifest = Manifest.read(json.loads(Path(folder, MANIFEST_FILE).read_bytes()))
        return cls(manifest, Path(folder, GRAPH_FILE).read_bytes())
