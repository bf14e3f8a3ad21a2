import numpy as np
import pytest
import trimesh

from kernelgraph.editor.previews.scene import FlatView
from support import graph_of, output, typed


def test_a_mesh_is_shaded_in_its_own_colours(open_window):
    box = trimesh.creation.box()
    geometry = {"points": box.vertices.tolist(), "triangles": box.faces.tolist(), "colors": [[1, 0, 0]] * 8}
    user = open_window(graph_of(x=typed("bundle", geometry), y=output("x.value")))
    if isinstance(user.viewer.stack.currentWidget(), FlatView):
        pytest.skip("needs OpenGL")
    pixels = user.pixels(user.viewer.stack).astype(int)
    red = pixels[np.ptp(pixels[..., :3], axis=2) > 40].max(axis=1)
    shades = np.bincount(red // 16) / pixels[..., 0].size
    assert (shades > 0.02).sum() >= 3  # one for each face in sight
