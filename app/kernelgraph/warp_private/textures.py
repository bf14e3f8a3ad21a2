"""What Warp hands to a kernel for a texture."""

from typing import Any


def descriptor(texture: Any) -> bytes:
    """The bytes of its `texture1d_t`, `texture2d_t` or `texture3d_t`."""
    return bytes(texture.__ctype__())
