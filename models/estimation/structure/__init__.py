"""What a model has beside its family: declared parameters, `plus`, the scale and the nests."""
