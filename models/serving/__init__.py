"""Run a stored model on a population. Every query is built on this, and none of it needs torch."""
