"""The draws of a fit, adapted to each person's posterior. `importance` has the method."""
