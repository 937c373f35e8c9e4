"""One torch module per family. Each turns people's terms, covariates and noise into a `Utility`.

Shapes are those of `kernel`. In the equations, x holds an alternative's terms, z a person's covariates, and beta
their coefficients.
"""
