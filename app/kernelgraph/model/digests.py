"""Short keys that are the same for the same content."""

import hashlib

from kernelgraph.model.values import Data


def digest(*parts: object) -> str:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=16).hexdigest()


def fingerprint(data: Data) -> str:
    if isinstance(data, dict):
        return digest({name: fingerprint(array) for name, array in data.items()})
    return digest(data) if isinstance(data, str) else digest(data.dtype.str, data.shape, data.tobytes())
