"""One torch module per family. Each turns people's terms, covariates and noise into the kernel's four tensors.

Shapes are those of `kernel`.
"""
