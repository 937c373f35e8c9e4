"""The stated limits on input. Anything larger is refused before work starts."""

FILE_BYTES = 2 * 2**30  # also after decompression
WORKBOOK_BYTES = 2**30  # of an xlsx file, unpacked
TABLE_CELLS = 5 * 10**8  # rows x columns
SHEET_CELLS = 5 * 10**7
EXPRESSION_CHARACTERS = 10_000
EXPRESSION_DEPTH = 50
VARIABLE_DEPTH = 8  # variables defined through other variables
ALTERNATIVES = 1_000  # in one task, or listed in one reply
LEVELS = 1_000  # of one category
COEFFICIENTS = 1_000
PARAMETERS = 2_000  # of a parametric family
CELLS = 10**9  # tasks x alternatives x terms
DRAWS = 65_536
LAYER_WIDTH = 1_024
LAYERS = 8
COMPONENTS = 20  # of a mixture, or classes
REPLICATES = 200
TRIALS = 500
COMPARED_MODELS = 30
HISTORIES = 5_000  # people in one request
SEGMENTS = 500
CHANGES = 200  # in one scenario: attributes, new alternatives, or alternatives named in one field
REPLY_NUMBERS = 10**7
