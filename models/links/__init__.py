"""A link turns utilities into choices. Nothing outside this folder and the kernels knows how.

Shapes: N tasks, J alternatives, R draws, C nests with the root, L leaves for each alternative.
"""
