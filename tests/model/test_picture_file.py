"""The graph in a PNG, as other programs leave it."""

import io
import struct
import tracemalloc
import zlib

import pytest
from PIL import Image, PngImagePlugin

import kernelgraph as kg
from kernelgraph.model.storage.picture_file import LARGEST, carries_graph, load_any

TEXT = "format = 1\n[graph]\ntitle = 'Größe'\n"


def saved(add=None):
    chunks, file = PngImagePlugin.PngInfo(), io.BytesIO()
    chunks.add_text("Comment", "kernelgraph")
    if add:
        add(chunks)
    Image.new("RGB", (4, 4)).save(file, "PNG", pnginfo=chunks)
    return file.getvalue()


def after_the_pixels(kind, data):
    body = kind + b"kernelgraph\0" + data
    return saved()[:-12] + struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body)) + saved()[-12:]


@pytest.mark.parametrize("is_packed", [False, True])
def test_every_kind_of_text_chunk_is_read(tmp_path, is_packed):
    for data in (
        saved(lambda chunks: chunks.add_itxt("kernelgraph", TEXT, "en", "graph", zip=is_packed)),
        saved(lambda chunks: chunks.add_text("kernelgraph", TEXT, zip=is_packed)),  # in Latin-1
        after_the_pixels(*((b"zTXt", b"\0" + zlib.compress(TEXT.encode())) if is_packed else (b"tEXt", TEXT.encode()))),
    ):
        (path := tmp_path / "A.PNG").write_bytes(data)
        assert carries_graph(path) and load_any(path).setting("title") == "Größe"


def test_a_damaged_picture_gives_its_graph_or_an_error(tmp_path):
    good, path = saved(lambda chunks: chunks.add_itxt("kernelgraph", TEXT, zip=True)), tmp_path / "a.png"
    for at in range(len(good)):
        for data in (good[:at], good[:at] + bytes([good[at] ^ 0x41]) + good[at + 1 :]):
            path.write_bytes(data)
            try:
                assert load_any(path).text == TEXT
            except kg.Error as error:
                assert error.file == str(path) and not carries_graph(path)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (saved(), "carries no graph"),
        (after_the_pixels(b"tEXt", b"format = 99"), "newer than this release"),
        (after_the_pixels(b"tEXt", b"hello"), "this is not valid TOML"),
        (after_the_pixels(b"tEXt", TEXT.encode()).replace(b"title", b"tiles"), "damaged"),
    ],
    ids=["plain", "newer", "other text", "bad checksum"],
)
def test_refusals(tmp_path, data, message):
    (tmp_path / "a.png").write_bytes(data)
    with pytest.raises(kg.Error, match=f"a.png: .*{message}"):
        load_any(tmp_path / "a.png")
    assert not carries_graph(tmp_path / "missing.png")


def test_its_size_is_bounded(tmp_path):
    packer = zlib.compressobj(1)
    packed = b"".join(packer.compress(b" " * LARGEST) for _ in range(8)) + packer.flush()
    for data in (after_the_pixels(b"zTXt", b"\0" + packed), after_the_pixels(b"tEXt", b" " * (LARGEST + 5000))):
        (tmp_path / "a.png").write_bytes(data)
        tracemalloc.start()
        with pytest.raises(kg.Error, match=r"too large|larger than 16 MiB"):
            load_any(tmp_path / "a.png")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 4 * LARGEST
