"""Makes the clip of the example `trails`: three lights that fly over a lake at dusk.

python docs/make_example_clip.py
"""

from collections.abc import Iterator

import numpy as np
from PIL import Image
from scipy import ndimage

from kernelgraph.formats import movies
from kernelgraph.model import examples

WIDTH, HEIGHT, SHORE, FRAMES, FPS = 960, 540, 368, 100, 25
LIGHTS = np.array([[1.0, 0.45, 0.12], [0.15, 0.7, 1.0], [1.0, 0.22, 0.5]])
RANDOM = np.random.default_rng(11)
ROWS, COLUMNS = np.mgrid[:SHORE, :WIDTH].astype(np.float32)


def ridge(roughness: float) -> np.ndarray:
    counts = 2 ** np.arange(2, 9)
    places = np.linspace(0, 1, WIDTH)
    return sum(
        np.interp(places * n, np.arange(n + 1), RANDOM.normal(size=n + 1)) * (4 / n) ** roughness for n in counts
    )


def landscape() -> np.ndarray:
    stops = [[0.02, 0.03, 0.09], [0.06, 0.09, 0.21], [0.2, 0.17, 0.32], [0.48, 0.27, 0.3], [0.56, 0.36, 0.26]]
    height = ROWS / SHORE - 0.16 * ((COLUMNS / WIDTH - 0.62) * 1.6) ** 2
    picture = np.stack([np.interp(height, [0, 0.35, 0.6, 0.78, 0.9], channel) for channel in np.transpose(stops)], -1)
    picture = ndimage.gaussian_filter(picture, (12, 0, 0))
    stars = ndimage.gaussian_filter((RANDOM.random(ROWS.shape) < 0.0012) * RANDOM.random(ROWS.shape) ** 3, 0.6)
    picture += (1.1 * stars * np.clip(1 - 1.5 * height, 0, 1))[..., None]
    valley = abs(COLUMNS[0] / WIDTH - 0.6) * 2
    for base, rise, color in ((58, 38, [0.17, 0.14, 0.25]), (26, 52, [0.09, 0.09, 0.18]), (4, 40, [0.035, 0.04, 0.09])):
        top = SHORE - np.maximum(base + rise * valley**1.5 + 0.22 * (base + 12) * ridge(0.95), 2)
        cover = np.clip(ROWS - top + 0.5, 0, 1)[..., None]
        mist = np.exp((ROWS - SHORE) / 30)[..., None] * base / 58 * [0.13, 0.08, 0.07]
        picture += cover * (color + mist - picture)
    return picture.astype(np.float32)


def lights(frame: int) -> np.ndarray:
    """They follow each other round a knot. The shutter is open for the whole frame."""
    picture = np.zeros((SHORE, WIDTH, 3), np.float32)
    for number, color in enumerate(LIGHTS):
        for time in (frame + np.linspace(0, 1, 24)) / FRAMES * 2 * np.pi:
            turn, loop = time + 2 * np.pi * number / 3, 7 * time + 2.1 * number
            x = WIDTH / 2 + 290 * np.cos(turn) + 74 * np.cos(loop)
            y = 188 + 62 * np.sin(2 * turn) + 66 * np.sin(loop)
            box = np.s_[int(y) - 14 : int(y) + 15, int(x) - 14 : int(x) + 15]
            square = ((COLUMNS[box] - x) ** 2 + (ROWS[box] - y) ** 2)[..., None]
            picture[box] = np.maximum(
                picture[box], (1.5 * color + 0.25) * np.exp(-square / 7) + 0.2 * color * np.exp(-square / 45)
            )
    return picture


def frames() -> Iterator[Image.Image]:
    land, (down, across) = landscape(), np.mgrid[: HEIGHT - SHORE, :WIDTH]
    swell = [ndimage.gaussian_filter(RANDOM.normal(size=down.shape), (0.9, 22)) for _ in range(2)]
    dither = 2 * RANDOM.random((HEIGHT, WIDTH, 1))
    for frame in range(FRAMES):
        above, phase = land + lights(frame), 6 * np.pi * frame / FRAMES
        waves = (np.cos(phase) * swell[0] + np.sin(phase) * swell[1]) * (5 + down * 0.16)
        at = SHORE - 1 - 1.5 * down + waves, across + 1.5 * waves
        water = np.stack([ndimage.map_coordinates(above[..., k], at, order=1, mode="nearest") for k in range(3)], -1)
        water = water * (0.8 - 0.14 * down / len(down))[..., None] + [0, 0.008, 0.02]
        picture = 255 * np.concatenate([above, water]) + dither
        yield Image.fromarray(picture.clip(0, 255).astype(np.uint8))


if __name__ == "__main__":
    movies.write_mp4(examples.FOLDER / "trails.mp4", frames(), FPS)
