"""The networks, distributions and tensor helpers that the families are built from."""
