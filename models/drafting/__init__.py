"""Guess a spec from a table's names and values, for its user to correct."""
