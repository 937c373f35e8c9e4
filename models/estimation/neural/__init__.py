"""Train a neural family on minibatches of people."""
