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
    """Return the masked CRC-32C of `data`, as TFRecord files store it."""
    return _native.masked_crc32c(data)


def encode_record(payload: Buffer) -> bytes:
    """Return `payload` as one framed record: its length, the payload, and a checksum of each."""
    return _native.encode_record(payload)


def decode_records(buffer: Buffer) -> list[bytes]:
    """Return the payloads of the uncompressed records in `buffer`, with every checksum verified."""
    return _native.decode_records(buffer)


def header(length: int) -> bytes:
    stored = length.to_bytes(8, "little")
    return stored + masked_crc32c(stored).to_bytes(4, "little")
