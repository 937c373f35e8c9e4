"""The networks, mixtures and draws that the neural families are built from."""
