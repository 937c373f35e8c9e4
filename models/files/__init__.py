"""Turn a file's bytes into a table, and a table back into a file."""
