import numpy as np
import pytest
from PIL import Image

import kernelgraph as kg
from oracles import oracle


@oracle("file.read_image_stack")
def read_image_stack(case):
    path = case.folder / "a.tif"
    if not case.size:
        path.touch()
        with pytest.raises(kg.Error, match="not a picture"):
            case.run(path=path)
        return
    pages = case.sample(3, case.size, 2, low=0, high=256, element="uint8").array
    Image.fromarray(pages[0]).save(path, save_all=True, append_images=[Image.fromarray(page) for page in pages[1:]])
    np.testing.assert_allclose(case.run(path=path), pages / 255, atol=1e-7)
    np.testing.assert_allclose(case.run(path=path, channels="rgb"), np.stack([pages / 255] * 3, -1), atol=1e-7)
