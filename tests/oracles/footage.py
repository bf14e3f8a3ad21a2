import numpy as np
import warp as wp

import clips
from oracles import oracle


@oracle("file.write_volume")
def write_volume(case):
    values = case.sample(case.size, 1, 1).array
    volume = {"values": values, "origin": [1.0, 2.0, 3.0], "voxel_size": 0.5, "background": 9.0}
    case.run(volume=volume, path=(path := case.folder / "a.nvdb"))
    found = wp.Volume.load_from_nvdb(path.read_bytes(), "cpu")
    grid = found.get_grid_info()
    assert (grid.name, list(grid.translation), found.get_voxel_size()) == ("density", [1, 2, 3], (0.5,) * 3)
    assert np.isin(values, found.array().numpy().view(np.float32)).all()


def clip(case):
    """In RGB, without loss."""
    image = case.sample(case.size + 2, 2, low=0, high=256, element="vec4ub").array
    return image, clips.write(case.folder / "a.mkv", [image], "ffv1", "bgra")


@oracle("file.read_video")
def read_video(case):
    image, path = clip(case)
    np.testing.assert_allclose(case.run(path=path)["rgba"], image / 255, atol=1e-6)


@oracle("file.read_video_planes")
def read_video_planes(case):
    image, path = clip(case)
    found = case.run(path=path)
    np.testing.assert_array_equal(np.stack([found[name] for name in ("v", "y", "u", "alpha")], -1), image)


@oracle("file.cache")
def cache(case):
    x = case.sample(element="vec3")
    for _ in range(2):
        np.testing.assert_array_equal(case.run(value=x, path=case.folder), x.array, strict=True)
    assert [file.name for file in case.folder.iterdir()] == ["0000.kgcache"]
