"""What Python needs to know of the framing, to recognise a record that it does not read."""

from ._native import masked_crc32c

OVERHEAD = 16


def header(length: int) -> bytes:
    stored = length.to_bytes(8, "little")
    return stored + masked_crc32c(stored).to_bytes(4, "little")
