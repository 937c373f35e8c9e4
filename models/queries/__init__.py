"""Questions asked of a fitted model. All run on ONNX Runtime, and none knows the family.

Shapes: N tasks, J alternatives, F factors, R draws.
"""
