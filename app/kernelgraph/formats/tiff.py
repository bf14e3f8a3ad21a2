"""The pages of a TIFF file, with the axes that ImageJ, OME and other programs give them."""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, FILETYPE, PHOTOMETRIC

from kernelgraph.model.errors import InputError
from kernelgraph.model.values import Array

_MOST_CHANNELS = 4  # any more samples in a grey pixel are the bands of an instrument, not a picture's channels


@contextlib.contextmanager
def opened(path: Path) -> Iterator["Stack"]:
    with tifffile.TiffFile(path) as file:
        yield Stack(file)


class Stack:
    """All of a file's pictures, apart from thumbnails and masks. `shape` counts them along each axis."""

    def __init__(self, file: tifffile.TiffFile) -> None:
        full = [one for one in file.series if not one.keyframe.subfiletype & (FILETYPE.REDUCEDIMAGE | FILETYPE.MASK)]
        self._series = full or file.series[:1]
        first = self._series[0]
        self._page = page = first.keyframe
        if len({(one.shape, one.axes, one.dtype, one.keyframe.photometric) for one in self._series}) > 1:
            raise InputError("the file's pages differ in size or kind; save each kind in a file of its own")
        # tifffile keeps the page's own axes last, whatever the metadata calls them or adds of length 1.
        planes, depth, rows, columns, samples = page.shaped
        outer = [size for size in first.shape if size > 1][: -sum(size > 1 for size in page.shaped) or None]
        self.shape = tuple(size for size in (len(self._series), *outer, depth) if size > 1) or (1,)
        self.size, self.samples = (columns, rows), planes * samples
        self.orientation = page.tags.valueof("Orientation", 1)
        self._check_complete(file)

        # Without the tag, 0 is black, though tifffile assumes that it is white.
        self._photometric = page.tags.valueof("PhotometricInterpretation", PHOTOMETRIC.MINISBLACK)
        is_gray_or_rgb = self._photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB)
        if page.dtype.itemsize > 1 and not is_gray_or_rgb:
            raise InputError("a TIFF file of more than 8 bits must be grey or RGB; convert it")
        if page.dtype.kind == "c":
            raise InputError("the file holds complex numbers; save their real and imaginary parts separately")
        # Pillow reads the rest: palettes, CMYK, faxes and so on.
        self.is_plain = is_gray_or_rgb and (page.dtype.itemsize > 1 or page.bitspersample == 8)
        self.samples = self.samples if self.is_plain else 4

    @property
    def page_numbers(self) -> list[int]:
        return [page.index for one in self._series for page in one.pages]

    def _check_complete(self, file: tifffile.TiffFile) -> None:
        """tifffile would leave out the pages that it cannot find, or fill them with zeros."""
        if any(one.is_multifile or any(page is None for page in one.pages) for one in self._series):
            raise InputError("some of the stack's pages are in other files, or are missing; save it as one file")
        file.filehandle.seek(file.pages.next_page_offset)
        has_more = any(file.filehandle.read(file.tiff.offsetsize))  # the last page that was found links to another
        if has_more or math.prod(self.shape) * self.samples < (file.imagej_metadata or {}).get("images", 0):
            raise InputError("some of the file's pages are missing or damaged; copy or save it again")

    def pixels(self, bands_are_pages: bool) -> Array:
        """Floats, as [*shape, row, column, sample]."""
        page = self._page
        planes, _, rows, columns, samples = page.shaped
        stored = np.stack([one.asarray() for one in self._series]).reshape(-1, *page.shaped)
        pixels = np.moveaxis(stored, 1, -1).reshape(*self.shape, rows, columns, planes * samples).astype(np.float32)
        if stored.dtype.kind != "f":
            pixels /= np.float32(min(2**page.bitspersample - 1, np.iinfo(stored.dtype).max))

        # An extra sample of kind 0 is other data, such as infrared or a mask. With no tag, a second or fourth is alpha.
        extras = page.extrasamples or (EXTRASAMPLE.UNASSALPHA,) * (self.samples in (2, 4))
        alphas = [at for at, kind in enumerate(extras, self.samples - len(extras)) if kind]
        colors = [at for at in range(self.samples) if at not in alphas]
        if self._photometric == PHOTOMETRIC.MINISWHITE and stored.dtype.kind != "f":
            pixels[..., colors] = 1 - pixels[..., colors]
        bands = self._bands(colors)
        if len(bands) > (1 if bands_are_pages else _MOST_CHANNELS):
            pages = np.moveaxis(pixels[..., bands], -1, -3)[..., None]
            return pages[0] if self.shape == (1,) else pages
        if len(shown := colors[: 3 if len(colors) >= 3 else 1] + alphas[:1]) < self.samples:
            pixels = pixels[..., shown]
        if EXTRASAMPLE.ASSOCALPHA in extras:
            np.divide(pixels[..., :-1], pixels[..., -1:], out=pixels[..., :-1], where=pixels[..., -1:] > 0)
        return pixels

    def _bands(self, colors: list[int]) -> list[int]:
        """The samples of a pixel that are separate measurements, as in a satellite's picture."""
        if self._page.is_shaped and self._page.shaped[0] > 1:  # tifffile saves an array of 3 or 4 pages as RGB planes
            return list(range(self.samples))
        return colors if self._photometric != PHOTOMETRIC.RGB and self._page.extrasamples else []
