"""Our varints are protobuf's."""

from google.protobuf.wrappers_pb2 import UInt64Value
from hypothesis import given
from hypothesis import strategies as st

from tensorgen.wire.writers import varint


def check(value):
    assert b"\x08" + varint(value) == UInt64Value(value=value).SerializeToString()


def test_each_bit_alone_and_with_all_below_it():
    for bit in range(64):
        check(2**bit)
        check(2 ** (bit + 1) - 1)


@given(st.integers(1, 2**64 - 1))
def test_any(value):
    check(value)
