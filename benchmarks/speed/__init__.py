"""Timings, beside xlogit's in the same run. Rely on the ratios, not on the seconds."""
