"""Experiments and timings. Run each as `python -m benchmarks.NAME`; each prints Markdown tables."""
