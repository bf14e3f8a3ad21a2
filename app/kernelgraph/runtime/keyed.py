"""What an input with keys holds."""

from kernelgraph.model.digests import digest, fingerprint
from kernelgraph.model.interpolation import Curve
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

    def with_values(self, values: Array) -> "Keyed":
        curve = self.curve
        return Keyed(Curve(curve.frames, values.astype(self.dtype), curve.eases, curve.rotates), self.row_type)
