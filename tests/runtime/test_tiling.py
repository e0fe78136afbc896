from hypothesis import given
from hypothesis import strategies as st

from gemmary.bundle.expressions import divisor_multiplier, divisor_shift


@given(st.integers(0, 2**31 - 1), st.integers(1, 2**31 - 1))
def test_a_divisor_divides_by_multiplying(number, divisor):
    multiplier, shift = divisor_multiplier(divisor), divisor_shift(divisor)
    assert multiplier < 2**32
    assert ((number * multiplier >> 32) + number) % 2**32 >> shift == number // divisor
