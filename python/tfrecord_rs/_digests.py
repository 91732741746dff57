"""Digests that name or recognise things. Saved states and cached indexes rely on their values."""


def digest(data: bytes) -> str:
    import hashlib  # Loading OpenSSL would add a tenth to the package's import.

    return hashlib.sha256(data).hexdigest()[:32]


def json_digest(value: object) -> str:
    import json

    return digest(json.dumps(value, separators=(",", ":")).encode())
