"""One canonical hash for plain data."""

import hashlib
import json


def sha256(value: object) -> str:
    """The SHA-256 of a value's JSON, with sorted keys, no spaces and ASCII escapes."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()
