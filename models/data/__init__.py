"""Turn a user's table into checked choices.

    table -> columns -> grid of tasks by alternatives -> attributes and context -> terms and covariates

A cell of the grid is one alternative in one task. An alternative's slot is its place within a task, and its code is
its position in the model's list. Shapes use the axes of the glossary in docs/architecture.md:

    N  tasks
    O  observations: a task's choice, each stage of its ranking, or each alternative that it counts
    J  slots for alternatives in a task
    A  attributes, which have a value for each cell
    C  context columns, which have a value for each task
    K  terms, each of which a coefficient multiplies
    Z  covariates: the characteristics as numbers, with a dummy for each level but the first
"""
