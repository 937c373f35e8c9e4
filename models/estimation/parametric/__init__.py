"""Fit a family whose parameters have names, by maximum likelihood and with standard errors.

`theta` holds all of a family's parameters, and `values` [D] only the free ones. The information is minus the Hessian
of the log-likelihood, and its inverse is the covariance of the estimates. A parameter's unit is the change in it that
moves utility by about 1.
"""
