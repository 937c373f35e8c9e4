import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from tastemix.models.data.counting import count_distinct, firsts, ranked


@st.composite
def whole_numbers(draw):
    """Close together or far apart, and often at the ends of their type."""
    kind = np.iinfo(draw(st.sampled_from(["int8", "uint8", "int32", "int64", "uint64"])))
    width = min(draw(st.sampled_from([3, 255, 2**64])), kind.max - kind.min)
    low = draw(st.sampled_from([kind.min, kind.max - width]) | st.integers(kind.min, kind.max - width))
    return draw(arrays.arrays(kind.dtype, st.integers(0, 80), elements=st.integers(low, low + width)))


@given(values=whole_numbers())
def test_counting_gives_what_sorting_does(values):
    distinct, first, positions = np.unique(values, return_index=True, return_inverse=True)
    for ours, theirs in zip(ranked(values), (distinct, positions), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)
    assert count_distinct(positions) == len(distinct)
    np.testing.assert_array_equal(firsts(positions), first)
