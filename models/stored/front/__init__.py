"""The front of a stand-alone graph: the nodes that turn a table's columns into the inputs of a model's graph."""
