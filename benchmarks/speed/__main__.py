"""Run every part, or those named."""

import sys
from importlib import import_module

PARTS = ("peers", "nests", "families", "queries", "interfaces", "serving", "batches")

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        import_module(f".{part}", __package__).main()
