"""The stated limits on input. Anything larger is refused before work starts."""

# Files
FILE_BYTES = 2 * 2**30  # Both before and after decompression.
WORKBOOK_BYTES = 2**30  # An xlsx file is measured unpacked.
TABLE_CELLS = 5 * 10**8  # Rows x columns.
SHEET_CELLS = 5 * 10**7

# Expressions
EXPRESSION_CHARACTERS = 10_000
EXPRESSION_DEPTH = 50
VARIABLE_DEPTH = 8  # Variables may be defined through other variables to this depth.

# Models and fits
ALTERNATIVES = 1_000  # In one task, or listed in one reply.
LEVELS = 1_000  # In one category.
COEFFICIENTS = 1_000
DECLARED = 200  # Declared parameters, or nests that are written out.
PARAMETERS = 2_000  # For the parametric families.
CELLS = 10**9  # Tasks x alternatives x terms.
COUNTED_CHOICES = 10**13  # All that a table's counts and frequencies stand for.
REPEATS = 10_000  # The choices that counts and frequencies add to one person with random tastes.
DRAWS = 65_536
LAYER_WIDTH = 1_024
LAYERS = 8
COMPONENTS = 20  # A mixture's components, or latent classes.
REPLICATES = 200
TRIALS = 500
COMPARED_MODELS = 30

# Queries
HISTORIES = 5_000  # The people in one request.
SEGMENTS = 500
CHANGES = 200  # A scenario's attributes, its new alternatives, or the alternatives named in one field.
REPLY_NUMBERS = 10**7
