"""Plain statistics of weighted values. They know nothing of models."""
