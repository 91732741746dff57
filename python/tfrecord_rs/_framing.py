"""Framing in memory."""

import sys
from typing import TYPE_CHECKING

from . import _native

if sys.version_info >= (3, 12):
    from collections.abc import Buffer as Buffer
elif TYPE_CHECKING:
    from typing_extensions import Buffer as Buffer
else:
    Buffer = bytes | bytearray | memoryview

OVERHEAD = 16


def masked_crc32c(data: Buffer) -> int:
    """Return the checksum that TFRecord files store, which is a CRC-32C, rotated and plus a constant.

    Args:
        data: Any bytes-like object.

    Examples:
        >>> hex(tfr.masked_crc32c(b"123456789"))
        '0xc78ab0e5'
    """
    return _native.masked_crc32c(data)


def encode_record(payload: Buffer) -> bytes:
    """Return one record as a file stores it: its length, its payload, and a checksum of each.

    Args:
        payload: The content of the record, as any bytes-like object.

    Examples:
        >>> len(tfr.encode_record(b"hello"))
        21
    """
    return _native.encode_record(payload)


def decode_records(buffer: Buffer) -> list[bytes]:
    """Return the payloads of the records in a buffer, with every checksum verified.

    Args:
        buffer: The bytes of an uncompressed TFRecord file, as any bytes-like object.

    Examples:
        >>> tfr.decode_records(tfr.encode_record(b"one") + tfr.encode_record(b"two"))
        [b'one', b'two']
    """
    return _native.decode_records(buffer)


def header(length: int) -> bytes:
    stored = length.to_bytes(8, "little")
    return stored + masked_crc32c(stored).to_bytes(4, "little")
