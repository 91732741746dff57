"""Digests that name or recognise things. Saved states and cached indexes rely on their values."""

# A finalizer may save a state while Python exits, when nothing can be imported any more.
import hashlib
import json


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def json_digest(value: object) -> str:
    return digest(json.dumps(value, separators=(",", ":")).encode())
