"""Fit a family whose parameters have names, by maximum likelihood and with standard errors."""
