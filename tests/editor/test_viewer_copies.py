"""The viewer draws copies as instances, and they look as their real points do."""

import numpy as np

from kernelgraph.editor.viewer import opengl
from kernelgraph.worker.protocol.scenes import Camera, Scene, SceneCopies
from support import graph_of, random

EACH = {"points": 9 * random(9, 3), "orientations": random(9, 4) - 0.5, "colors": random(10, 3)[1:]}
EACH["scales"] = (random(11, 3)[2:] + 0.5) * np.resize([1, 1, -1, 1], (9, 3))


def test_copies_look_like_their_real_points_with_and_without_opengl(open_window, monkeypatch):
    values = {"points": {name: array.tolist() for name, array in EACH.items()}}
    nodes = {
        "ring": {"type": "geometry.torus"},
        "copies": {"type": "geometry.copy_to_points", "links": {"shape": "ring.geometry"}, "values": values},
        "real": {"type": "geometry.realize", "links": {"geometry": "copies.geometry"}},
    }
    user = open_window(graph_of(**{n: node | {"position": [260 * k, 0]} for k, (n, node) in enumerate(nodes.items())}))
    viewer = user.viewer

    def pixels(node, attribute):
        user.select(node)
        user.settle()
        user.choose(viewer.attributes, attribute)
        user.settle()
        return user.pixels(viewer.scene).astype(int)

    def differ(a, b):
        return (abs(a - b).max(axis=2) > 40).mean()

    real, copies, checkered = pixels("real", "colors"), pixels("copies", "colors"), pixels("copies", "(checker)")
    assert differ(real, copies) < 0.002 and differ(copies, checkered) > 0.02
    if not opengl.renderer().is_missing:
        (shown,) = viewer.shown.scene.copies
        assert (len(shown.scene.triangles), len(shown.matrices)) == (2 * 64 * 24, 9)
        monkeypatch.setattr(opengl.renderer(), "is_missing", True)
        assert differ(pixels("copies", "colors"), real) < 0.005


def test_beyond_a_budget_the_farthest_copies_become_balls():
    shape = Scene(np.eye(3, dtype=np.float32), np.full((3, 4), 255, np.uint8), np.int32([[0, 1, 2]] * 10))
    matrices = np.tile(np.eye(3, 4, dtype=np.float32), (100, 1, 1))
    matrices[:, 2, 3] = np.arange(100)
    scene = Scene(shape.points[:0], shape.colors[:0], copies=(SceneCopies(shape, matrices),))
    near, far = scene.within(200, Camera((0, 0, 200))).copies
    assert near.matrices[:, 2, 3].tolist() == list(range(99, 79, -1)) and len(far.scene.dots) == 80
