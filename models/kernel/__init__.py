"""The likelihood that every family shares.

Shapes: P people, T tasks, J alternatives, M = T x J, K terms, Z covariates, F factors, S noise dimensions, R draws.
A leading B is either P or 1.
"""
