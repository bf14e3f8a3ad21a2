import numpy as np
import warp as wp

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
