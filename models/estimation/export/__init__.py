"""Write a fitted family as an ONNX graph, and record what that graph can do."""
