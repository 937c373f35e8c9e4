"""Put a recorded question to a saved model or to a service. Tables are named by their file in `folder`."""

import hashlib

import polars as pl

from ..surveys import run_graph


def ask_model(model, folder, query, table, options):
    rows = pl.read_csv(folder / table) if table else None
    if query == "parameters":
        return model.parameters().to_dicts()
    if query == "standalone":
        return [output.tolist() for output in run_graph(model.standalone(), rows)]
    if "history" in options:
        options = options | {"history": pl.read_csv(folder / options["history"])}
    return getattr(model, query)(rows, **options).frame().to_dicts()


def ask_service(http, folder, path, body):
    if "/onnx" in path:
        graph = http.get(path).raise_for_status().content
        return [output.tolist() for output in run_graph(graph, pl.read_csv(folder / body["table"]))]
    reply = http.post(path, json=body) if body else http.get(path)
    reply.raise_for_status()
    return hashlib.sha256(reply.content).hexdigest() if path.endswith("/output") else reply.json()
