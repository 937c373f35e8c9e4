"""The `tastemix` command."""
