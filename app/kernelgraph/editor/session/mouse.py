"""Holds the state of the mouse in a viewer, for Pointer nodes."""

from kernelgraph.model.pointer import Pointing, Vector


class Mouse:
    def __init__(self) -> None:
        self.now: Pointing | None = None
        self._press: Pointing | None = None  # the latest since the last reading, so that a quick click is not missed

    @property
    def is_pressed(self) -> bool:
        return bool(self._press or (self.now and self.now.buttons))

    def move(
        self, position: tuple[float, float] | None, buttons: frozenset[str], ray: tuple[Vector, Vector] | None
    ) -> None:
        # Rounded before any kernel sees them, so that the recording is short and yet replays exactly.
        ray = ray and (_rounded(ray[0]), _rounded(ray[1]))
        self.now = position and Pointing((round(position[0], 5), round(position[1], 5)), buttons, *(ray or ()))
        if self.now and buttons:
            self._press = self.now

    def rest(self) -> None:
        """Treats the mouse as absent until it moves again, unless a button is down."""
        if not self.is_pressed:
            self.now = None

    def read(self) -> Pointing | None:
        press, self._press = self._press, None
        return press or self.now


def _rounded(vector: Vector) -> Vector:
    x, y, z = (float(f"{number:.7g}") for number in vector)
    return x, y, z
