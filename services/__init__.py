"""Everything with a database or a queue in it. No econometrics."""
