"""The likelihood that every family shares, and the panel and the noise that it is evaluated on.

Shapes: P people, T tasks, J alternatives, M = T x J, K terms, Z covariates, F factors, S rows of noise, R draws.
A leading B is either P or 1. The rivals of a task are the J-1 alternatives that were not chosen.
"""
