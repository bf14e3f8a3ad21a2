"""The ray tracer, for the Render node and for previews that are drawn with no display."""

from typing import Any, TypeAlias

Inputs: TypeAlias = Any  # in Warp code that is copied into a kernel, this is that kernel's own struct
