"""Launching the path tracer. However its work is cut up, each pixel adds the same samples in the same order."""

import itertools
import time
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from kernelgraph.model.types import Type
from kernelgraph.model.values import Array
from kernelgraph.runtime.compiling.background import unless_compiling
from kernelgraph.runtime.composites import Composer, Output
from kernelgraph.runtime.refinement import current
from kernelgraph.runtime.rendering.paths import depth_at, path
from kernelgraph.runtime.value import Value

Images = tuple[Value, Value]  # colour and depth
Scene = Mapping[str, Value]  # the inputs that `paths` reads

_TURN_SECONDS = 0.03  # an edit may have to wait this long
_SKETCH_PIXELS = 20_000
_PATHS_IN_A_PASS = 2**22  # at most. A GPU that drives a screen ends a launch that takes too long.
_BODY = """
    row, total, depth = inputs.top + i, inputs.sums[i, j], inputs.depth[i, j]
    if inputs.first == 0:
        depth = depth_at(inputs, row, j)
    for sample in range(inputs.first, inputs.first + inputs.count):
        total += path(inputs, row, j, sample)
    outputs.sums[i, j] = total
    outputs.depth[i, j] = depth
"""


class Film:
    def __init__(self, kernels: Composer, scene: Scene, width: int, height: int) -> None:
        self.kernels, self.scene = kernels, scene
        self.sums, self.depth = np.zeros((height, width, 4), np.float32), np.zeros((height, width), np.float32)

    def expose(self, rows: range, samples: range) -> None:
        band, (height, width) = slice(rows.start, rows.stop), self.depth.shape
        given = {"sums": Value(Type("vec4", 2), self.sums[band]), "depth": Value(Type("float", 2), self.depth[band])}
        outputs = {name: Output(value.type.name, value.shape) for name, value in given.items()}
        numbers = {"width": width, "height": height, "top": rows.start, "first": samples.start, "count": len(samples)}
        threads = {"i": len(rows), "j": width}
        made = self.kernels.launch(_BODY, threads, outputs, [path, depth_at], **self.scene, **given, **numbers)
        self.sums[band], self.depth[band] = made["sums"].array, made["depth"].array

    def developed(self, samples: int) -> tuple[Array, Array]:
        """The colour is that of the covered part of each pixel, as everywhere else in a graph."""
        image = self.sums / np.maximum(self.sums[..., 3:], np.float32(1e-20))
        image[..., 3] = self.sums[..., 3] / np.float32(samples)
        return image, self.depth.copy()


def rendered(kernels: Composer, assemble: Callable[[], Scene], width: int, height: int, samples: int) -> Images:
    if refinement := current.get():
        return refinement.latest(_gradually(kernels, assemble, width, height, samples))
    film, count = Film(kernels, assemble(), width, height), _PATHS_IN_A_PASS // (width * height) + 1
    for first in range(0, samples, count):
        film.expose(range(height), range(first, min(first + count, samples)))
    return _values(*film.developed(samples))


def _gradually(
    kernels: Composer, assemble: Callable[[], Scene], width: int, height: int, samples: int
) -> Iterator[Images | None]:
    """A sketch with large pixels, and then a picture after each pass. It yields None after each moment of work.

    While its kernels are being compiled, the picture is empty.
    """
    scale = min((_SKETCH_PIXELS / (width * height)) ** 0.5, 1)
    across, down = max(round(width * scale), 1), max(round(height * scale), 1)
    for attempt in itertools.count():
        with unless_compiling():
            (sketch := Film(kernels, assemble(), across, down)).expose(range(down), range(1))
            break
        yield None if attempt else _values(*Film(kernels, {}, width, height).developed(1))
    rows, columns = np.arange(height) * down // height, np.arange(width) * across // width
    yield _values(*(picture.take(columns, axis=1).take(rows, axis=0) for picture in sketch.developed(1)))

    film, done, paths = Film(kernels, sketch.scene, width, height), 0, float(_SKETCH_PIXELS)
    while done < samples:
        count, top = (
            min(max(done, 1), _SKETCH_PIXELS // width + 1, _PATHS_IN_A_PASS // (width * height) + 1, samples - done),
            0,
        )
        while top < height:
            yield None
            band, began = range(top, min(top + int(paths / (width * count)) + 1, height)), time.perf_counter()
            film.expose(band, range(done, done + count))
            pace = len(band) * width * count / (time.perf_counter() - began)
            paths, top = min(pace * _TURN_SECONDS, 1.5 * paths), band.stop
        done += count
        yield _values(*film.developed(done))


def _values(image: Array, depth: Array) -> Images:
    return Value(Type("color4", 2), image), Value(Type("float", 2), depth)
