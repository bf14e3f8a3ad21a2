import json
import struct

from kernelgraph.formats.references import referenced


def test_the_buffers_of_a_gltf_file(tmp_path):
    buffers = [{"uri": "data:,"}, {"uri": "my%20points.bin"}, {}, {"uri": "sub/../b.bin"}]
    (tmp_path / "a.gltf").write_bytes(text := json.dumps({"buffers": buffers}).encode())
    (tmp_path / "a.glb").write_bytes(struct.pack("<4s3I4s", b"glTF", 2, 0, len(text), b"JSON") + text + b"\0\xff")
    for name in ("a.gltf", "a.glb"):
        assert referenced(tmp_path / name) == [tmp_path / "my points.bin", tmp_path / "b.bin"]


def test_the_layers_of_a_usd_scene(tmp_path, capfd):
    (tmp_path / "sub").mkdir()
    (path := tmp_path / "a.usda").write_text("""#usda 1.0
        (subLayers = [@sub/under.usda@])
        def "A" (references = @./shape.usd@; clips = {dictionary default = {asset[] assetPaths = [@./clip.usdc@]}}) {
            asset texture = @wood.png@
        }
    """)
    (under := tmp_path / "sub/under.usda").write_text('#usda 1.0\ndef "B" (payload = [@./p.usda@, @../a.usda@]) {}')
    direct = {under, tmp_path / "shape.usd", tmp_path / "clip.usdc"}
    assert set(referenced(path)) == {*direct, tmp_path / "sub/p.usda"}
    under.write_text("#usda 1.0\ndef {")
    assert set(referenced(path)) == direct and not capfd.readouterr().err


def test_other_files_refer_to_nothing(tmp_path):
    (tmp_path / "bad.gltf").write_text("[")
    (tmp_path / "folder.usd").mkdir()
    assert not any(referenced(tmp_path / name) for name in ("bad.gltf", "folder.usd", "gone.glb", "a.obj", "a\0.usd"))
