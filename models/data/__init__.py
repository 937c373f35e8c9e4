"""Reading, shaping and checking tables.

Shapes: N tasks, J alternatives in a task, A attributes, C context columns, K terms, Z covariates.
"""
