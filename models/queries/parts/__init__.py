"""What the queries are built from."""
