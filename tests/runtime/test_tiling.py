import struct

from hypothesis import given
from hypothesis import strategies as st

from gemmary.runtime.tiling import pack_divisor


@given(st.integers(0, 2**31 - 1), st.integers(1, 2**31 - 1))
def test_a_divisor_divides_by_multiplying(number, divisor):
    _, multiplier, shift = struct.unpack("3I", pack_divisor(divisor))
    assert ((number * multiplier >> 32) + number) % 2**32 >> shift == number // divisor
