"""Choosing between models: a search over one family's options, and a comparison of families."""
