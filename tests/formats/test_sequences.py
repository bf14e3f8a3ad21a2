import numpy as np
import pytest

import kernelgraph as kg
from kernelgraph.model.storage import sequences
from support import graph_of, output


def reader(path, start=0, **nodes):
    read = {"type": "file.read_array", "values": {"path": str(path)}}
    return kg.Runner(graph_of({"start": start}, read=read, y=output("read.array"), **nodes))


def save(folder, *numbers, name="f{}.npy"):
    for number in numbers:
        np.save(folder / name.format(number), number)


@pytest.mark.parametrize("name", ["", "*.npy", "F*.NPY"])
def test_a_folder_or_a_pattern_is_read_in_natural_order(name, tmp_path):
    save(tmp_path, 100, 9, 20)
    (tmp_path / "._f9.npy").touch()
    (tmp_path / "notes.txt").touch()
    runner = reader(tmp_path / name, 1001)
    assert [runner.step()["y"] for _ in range(3)] == [9, 20, 100]
    with pytest.raises(kg.Error, match=r"frame 1004 is missing: .* matches 3 files"):
        runner.step()


def test_a_missing_frame_is_named(tmp_path, caplog):
    save(tmp_path, 1, 2, 3, 5, name="f.{:04}.npy")
    with pytest.raises(kg.Error, match=r"f\.0004\.npy: frame 4 is missing from a sequence of frames 1 to 5"):
        reader(tmp_path / "f.{frame:04}.npy", 1).run(5)
    with pytest.raises(kg.Error, match=r"frame 0 is missing .* set the graph's start"):
        reader(tmp_path / "f.{frame:04}.npy").run()
    assert reader(tmp_path).run(4)["y"] == 5 and "f.0004.npy is missing" in caplog.text


def test_nothing_is_written_among_the_files_of_a_pattern(tmp_path):
    save(tmp_path, 1, 2)
    write = {"type": "file.write_array", "links": {"array": "read.array"}}
    with pytest.raises(kg.Error, match=r"among \*\.npy"):
        reader(tmp_path, write=write | {"values": {"path": str(tmp_path / "a{frame}.npy")}}).run(2)
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("v2.0999.exr v2.1000.exr v3.1001.exr", ("v2.{frame:04}.exr", range(999, 1001))),
        ("f9.png f10.png f11.png", ("f{frame}.png", range(9, 12))),
        ("part1.obj part2.obj", None),
        ("IMG_0001.jpg IMG_0002.jpg IMG_0040.jpg IMG_0090.jpg", None),
        ("0001.png", None),
    ],
)
def test_a_sequence_is_recognised_from_one_file(names, expected, tmp_path):
    for name in names.split():
        (tmp_path / name).touch()
    assert sequences.recognised(tmp_path / names.split()[0]) == (expected and (tmp_path / expected[0], expected[1]))
