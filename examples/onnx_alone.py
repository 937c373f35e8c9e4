"""Run a downloaded model on a CSV file with onnxruntime alone: python onnx_alone.py MODEL.onnx TABLE.csv"""

import csv
import os
import sys
from pathlib import Path

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reads it as it loads.
import onnxruntime

session = onnxruntime.InferenceSession(sys.argv[1])
with Path(sys.argv[2]).open(newline="", encoding="utf-8") as file:
    rows = list(csv.DictReader(file))

columns = {}
for column in session.get_inputs():  # each is a column of the table, as text or as numbers
    cells = [row[column.name] for row in rows]
    is_text = column.type == "tensor(string)"
    columns[column.name] = np.array(cells) if is_text else np.array([float(cell or "nan") for cell in cells])

(probabilities,) = session.run(["probabilities"], columns)
print(session.get_modelmeta().custom_metadata_map["alternatives"])
print(probabilities[:5])
