"""The stated limits on input. Anything larger is refused before work starts."""

# These bound a file.
FILE_BYTES = 2 * 2**30  # It holds after decompression too.
WORKBOOK_BYTES = 2**30  # An xlsx file is measured unpacked.
TABLE_CELLS = 5 * 10**8  # This counts rows x columns.
SHEET_CELLS = 5 * 10**7

# These bound an expression.
EXPRESSION_CHARACTERS = 10_000
EXPRESSION_DEPTH = 50
VARIABLE_DEPTH = 8  # Variables may be defined through other variables to this depth.

# These bound a model and its fit.
ALTERNATIVES = 1_000  # One task may have this many, and one reply may list them.
LEVELS = 1_000  # One category may have this many.
COEFFICIENTS = 1_000
PARAMETERS = 2_000  # This applies to the parametric families.
CELLS = 10**9  # This counts tasks x alternatives x terms.
DRAWS = 65_536
LAYER_WIDTH = 1_024
LAYERS = 8
COMPONENTS = 20  # This counts a mixture's components, or latent classes.
REPLICATES = 200
TRIALS = 500
COMPARED_MODELS = 30

# These bound a query.
HISTORIES = 5_000  # This counts the people in one request.
SEGMENTS = 500
CHANGES = 200  # This counts a scenario's attributes, its new alternatives, or the alternatives named in one field.
REPLY_NUMBERS = 10**7
