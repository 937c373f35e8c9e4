"""Questions asked of a fitted model. All run on ONNX Runtime, and none knows the family or the link.

Shapes: N tasks, J alternatives, F factors, R draws, U profiles, Q quantities. A slope is [...,F+1]: its loading on
each factor, and then a constant.
"""
