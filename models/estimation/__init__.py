"""Fitting a family to checked choices. It ends in an ONNX graph and a manifest."""
