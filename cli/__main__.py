"""`python -m tastemix.cli` is the command, wherever its script was installed."""

from .main import main

if __name__ == "__main__":
    main()
