"""A link turns utilities into choices. Nothing outside this folder and the logit's fast paths knows how.

Shapes: N tasks, J alternatives, R draws, C channels of substitution.
"""
