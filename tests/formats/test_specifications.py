"""Sound files in the corners of their formats, which the libraries that read them get wrong."""

import struct
import zlib

import av
import numpy as np
import pytest
import tifffile
from PIL import Image

from kernelgraph.formats import images, meshes, movies, usd_geometry

SQUARE = [[0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, 0]]
FORMS = ["ascii", "binary_little_endian", "binary_big_endian"]


@pytest.mark.parametrize(("bits", "row"), [(1, "80"), (2, "d0"), (4, "f1"), (8, "ff01"), (16, "ffff0001")])
def test_the_transparent_grey_of_a_png(tmp_path, bits, row):
    white = 2**bits - 1
    chunks = [
        b"IHDR" + struct.pack(">IIBxxxx", 2, 1, bits),
        b"tRNS" + struct.pack(">H", white),
        b"IDAT" + zlib.compress(b"\0" + bytes.fromhex(row)),
        b"IEND",
    ]
    body = b"".join(struct.pack(f">I{len(chunk)}sI", len(chunk) - 4, chunk, zlib.crc32(chunk)) for chunk in chunks)
    (path := tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + body)
    np.testing.assert_allclose(images.read(path)[0], [[1, 1, 1, 0], [1 % white / white] * 3 + [1]], atol=1e-7)


@pytest.mark.parametrize("dtype", ["u1", "u2"])
@pytest.mark.parametrize(
    ("photometric", "extras", "samples", "expected"),
    [
        ("rgb", ["unspecified"], [1, 0.2, 0, 0], [1, 0.2, 0, 1]),
        ("rgb", ["unspecified", "unassalpha"], [1, 0.2, 0, 0, 0.4], [1, 0.2, 0, 0.4]),
        ("minisblack", ["unspecified"], [0.2, 0], [0.2, 0.2, 0.2, 1]),
        ("minisblack", ["assocalpha"], [0.2, 0.4], [0.5, 0.5, 0.5, 0.4]),
    ],
)
def test_only_a_tiff_sample_that_is_declared_as_alpha_is_alpha(tmp_path, dtype, photometric, extras, samples, expected):
    pixels = np.rint(np.tile(samples, (2, 7, 1)) * np.iinfo(dtype).max).astype(dtype)
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, pixels, photometric=photometric, planarconfig="contig", extrasamples=extras)
    np.testing.assert_allclose(images.read(path), np.tile(expected, (2, 7, 1)), atol=1e-6)


def test_a_big_endian_bigtiff_of_signed_bytes(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", np.array([[-127, 127]], "i1"), bigtiff=True, byteorder=">")
    assert images.read(path)[0, :, 0].tolist() == [-1, 1]


def read_ply(folder, form, header, vertex=("",), rows=()):
    """The square. Each row is a layout for `struct`, and its numbers."""
    rows = [*((f"fff{vertex[0]}", *point, *vertex[1:]) for point in SQUARE), *rows]
    lines = f"ply;format {form} 1.0;element vertex 4;property float x;property float y;property float z;{header}"
    if form == "ascii":
        body = "\n".join(" ".join(map(str, numbers)) for _, *numbers in rows).encode()
    else:
        body = b"".join(struct.pack("<>"["big" in form] + layout, *numbers) for layout, *numbers in rows)
    (folder / "a.ply").write_bytes(f"{lines};end_header;".replace(";", "\n").encode() + body)
    found = meshes.read(folder / "a.ply")
    assert found["points"].tolist() == SQUARE
    return found


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("kind", "names", "vertex", "attribute"),
    [
        ("uchar", "diffuse_red diffuse_green diffuse_blue", ("BBB", 255, 0, 0), "colors"),
        ("ushort", "red green blue", ("HHH", 65535, 0, 0), "colors"),
        ("float", "red green blue", ("fff", 255, 0, 0), "colors"),
        ("int64", "normal_x normal_y normal_z", ("qqq", 1, 0, 0), "normals"),
    ],
)
def test_the_spellings_of_ply_attributes(tmp_path, form, kind, names, vertex, attribute):
    header = ";".join(f"property {kind} {name}" for name in names.split())
    assert read_ply(tmp_path, form, header, vertex)[attribute].tolist() == [[1, 0, 0]] * 4


@pytest.mark.parametrize("form", FORMS)
def test_ply_faces_with_other_lists(tmp_path, form):
    header = "element face 2;property list uchar float texcoord;property list uchar int vertex_indices"
    rows = [("BB3i", 0, 3, 1, 3, 2), ("B8fB4i", 8, *[0.5] * 8, 4, 0, 1, 3, 2)]
    assert read_ply(tmp_path, form, header, rows=rows)["triangles"].tolist() == [[1, 3, 2], [0, 1, 3], [0, 3, 2]]


@pytest.mark.parametrize("form", FORMS)
def test_a_ply_cloud_that_declares_coloured_faces(tmp_path, form):
    header = "element face 0;property uchar red;property uchar green;property uchar blue"
    assert read_ply(tmp_path, form, header).keys() == {"points", "triangles"}


@pytest.mark.parametrize("form", FORMS)
def test_ply_triangle_strips(tmp_path, form):
    rows = [("10i", 9, 0, 1, 2, 3, -1, 3, 2, 1, 1), ("4i", 3, 0, 1, 3)]
    found = read_ply(tmp_path, form, "element tristrips 2;property list int int vertex_indices", rows=rows)
    assert found["triangles"].tolist() == [[0, 1, 2], [2, 1, 3], [3, 2, 1], [0, 1, 3]]


def test_an_obj_face_may_come_before_its_points(tmp_path):
    (path := tmp_path / "a.obj").write_text("v 0 0 0\nf -1//1 \\\n 2//1 3//1\nv 1 0 0\nv 0 1 0\nvn 1 0 0\n")
    found = meshes.read(path)
    assert found["triangles"].tolist() == [[0, 1, 2]] and found["normals"].tolist() == [[1, 0, 0]] * 3


def test_a_usd_prim_may_override_the_purpose_above_it(tmp_path):
    (path := tmp_path / "a.usda").write_text("""#usda 1.0
        def Xform "Rig" {
            uniform token purpose = "guide"
            def Points "Handle" {
                point3f[] points = [(1, 1, 1)]
            }
            def Points "Skin" {
                uniform token purpose = "render"
                point3f[] points = [(2, 2, 2)]
            }
        }
    """)
    assert usd_geometry.read(path)["points"].tolist() == [[2, 2, 2]]
    assert usd_geometry.read(path, "/Rig")["points"].tolist() == [[1, 1, 1], [2, 2, 2]]


def test_an_mp4_holds_the_bt709_values_that_it_declares(tmp_path):
    movies.write_mp4(tmp_path / "a.mp4", [Image.new("RGB", (17, 15), "red")], 30)
    with av.open(str(tmp_path / "a.mp4")) as container:
        (frame,) = container.decode(video=0)
    assert (frame.width, frame.height, frame.colorspace, frame.color_range) == (18, 16, 1, 1)
    np.testing.assert_allclose([bytes(plane)[0] for plane in frame.planes], [63, 102, 240], atol=1)
