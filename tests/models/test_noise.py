"""Intervals and summaries make the serving noise again, so a stored model answers the same only while it is the same.

If a checksum fails, SciPy or NumPy has changed its scrambled Sobol sequence. Restore the sequence; keep the checksum.
"""

import hashlib

import numpy as np
import pytest
from scipy import stats

from tastemix.models.stored.noise import serving_noise

CHECKSUMS = {
    (1, 256): "cbbd76b33c84132f",
    (2, 1024): "0a3a73b6590835d9",
    (6, 4096): "8aabf90750f3467b",
    (12, 2048): "5299201f2f849857",
    (40, 16384): "7168f2711f202aca",
}


def cells_of(uniform):
    """Number the equally likely cell that each draw is in. Whole numbers do not depend on rounding."""
    count = uniform.shape[1]
    return np.floor(uniform * count).astype("<i4")


@pytest.mark.parametrize(("dimensions", "count"), CHECKSUMS)
def test_the_sequence_is_the_one_that_stored_models_were_served_with(dimensions, count):
    cells = cells_of(serving_noise(("uniform",) * dimensions, count))
    assert hashlib.sha256(cells.tobytes()).hexdigest()[:16] == CHECKSUMS[dimensions, count]


def test_each_dimension_has_one_draw_on_the_centre_of_each_cell():
    centres = (np.arange(1024) + 0.5) / 1024
    for dimension in serving_noise(("uniform",) * 6, 1024):
        np.testing.assert_array_equal(np.sort(dimension), centres)


def test_normal_noise_is_the_quantile_of_the_same_cells():
    uniform = serving_noise(("uniform", "uniform"), 1024)
    mixed = serving_noise(("normal", "uniform"), 1024)
    np.testing.assert_allclose(mixed[0], stats.norm.ppf(uniform[0]), rtol=1e-12)
    np.testing.assert_array_equal(mixed[1], uniform[1])
