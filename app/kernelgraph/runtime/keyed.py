"""What an input with keys holds."""

import math
from bisect import bisect_left

from kernelgraph.model.digests import digest, fingerprint
from kernelgraph.model.interpolation import Curve
from kernelgraph.model.sizes import LARGEST
from kernelgraph.model.types import ANY, Type
from kernelgraph.model.values import Array
from kernelgraph.runtime.value import Value


class Keyed(Value):
    """The keys' values, with a row for each. A node gets one value `at` a frame, which is of `row_type`."""

    def __init__(self, curve: Curve, row_type: Type) -> None:
        super().__init__(ANY, curve.values, digest(curve.frames, curve.eases, fingerprint(curve.values)))
        self.curve, self.row_type = curve, row_type
        self._form = f"{self.dtype.str}{self.shape[1:]}"

    def at(self, frame: int) -> Value:
        data = self.curve.at(frame)
        return Value(self.row_type, data, self._form + data.tobytes().hex(), ())  # quicker than a hash

    def next_change(self, frame: int) -> int:
        """The first later frame with another value, or `LARGEST`. Between two keys a curve is monotone."""
        curve, now = self.curve, self.curve.at(frame)
        for end in sorted({whole(key) for key in curve.frames for whole in (math.floor, math.ceil)}):
            span, frame = range(frame + 1, end + 1), max(frame, end)
            if (place := bisect_left(span, True, key=lambda later: (curve.at(later) != now).any())) < len(span):
                return span[place]
        return LARGEST

    def with_values(self, values: Array) -> "Keyed":
        curve = self.curve
        return Keyed(Curve(curve.frames, values.astype(self.dtype), curve.eases, curve.rotates), self.row_type)
