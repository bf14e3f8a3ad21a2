"""Names with spaces, accents and other scripts, where the locale knows none of them."""

import subprocess
import sys
import textwrap

import numpy as np
import pytest
import trimesh
from PIL import Image

import kernelgraph as kg
from kernelgraph.model.storage.picture_file import load_any
from shell import Shell, posix_only
from support import graph_of, kernel, output, typed

pytestmark = posix_only
ODD = "a b é 数 Ж"
ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
CODE = "import größe  # 数\n" + kernel("outputs.y[wp.tid()] = größe.K * inputs.x[wp.tid()] * inputs.gain")["code"]
GRAPH = graph_of(
    {"title": ODD},
    data={"type": "file.read_array", "values": {"path": f"{ODD}.npy"}},
    maß=typed("float", 1.0),
    数={
        "type": "kernel",
        "code_file": f"{ODD}.py",
        "inputs": {"x": "float[]", "gain": "float"},
        "outputs": {"y": "float[]"},
        "links": {"x": "data.array", "gain": "maß.value"},
    },
    résultat=output("数.y"),
)


class Abroad(Shell):
    """Every folder that is used has an odd name."""

    def __init__(self, folder, cache):
        folder.mkdir()
        super().__init__(folder)
        self.environment |= ASCII | {"WARP_CACHE_PATH": str(cache)}
        np.save(folder / f"{ODD}.npy", np.float32([1, 2]))
        (folder / f"{ODD}.py").write_bytes(CODE.encode())
        (folder / "größe.py").write_bytes("K = 3.0  # Ж\n".encode())
        GRAPH.save(folder / f"{ODD}.kgraph")

    def python(self, *arguments):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        return subprocess.Popen([sys.executable, "-P", *arguments], cwd=self.folder, env=self.environment, **pipes)

    def start(self, line, graph=None):
        return self.python("-m", "kernelgraph", *(word.replace("%", ODD) for word in line.split()))


@pytest.fixture
def shell(tmp_path, kernel_cache):
    return Abroad(tmp_path / ODD, kernel_cache / ODD)


def test_run_check_and_info(shell):
    (shell.folder / f"{ODD}.csv").write_text("2")
    shell("run %.kgraph --set maß=@%.csv --out % --report %.json")
    assert np.load(shell.folder / ODD / "résultat.npy").tolist() == [6, 12]
    assert "no problems" in shell("check %.kgraph")
    assert "ma\\xdf" in (told := shell("info %.kgraph")) and "warning" not in told  # as ASCII can show it


@pytest.mark.slow
def test_build_and_sweep(shell):
    shell("build %.kgraph -o %/%.kgpack")
    shell("run %/%.kgpack --function % --set maß=2 --out %")
    assert np.load(shell.folder / ODD / "résultat.npy").tolist() == [6, 12]
    shell("sweep %.kgraph --vary maß=1,2 --workers 1 --out %/%")
    assert np.load(shell.folder / ODD / ODD / "1/résultat.npy").tolist() == [6, 12]
    assert (shell.folder / ODD / ODD / "results.csv").read_bytes().decode().startswith("case,maß,status\n0,1,ok")


@pytest.mark.slow
def test_render_and_export(shell):
    trimesh.creation.box().export(shell.folder / f"{ODD}.obj")
    Image.new("RGB", (8, 8), "red").save(shell.folder / f"{ODD}.png")
    readers = {
        "shape": {"type": "file.read_geometry", "values": {"path": f"{ODD}.obj"}},
        "image": {"type": "file.read_image", "values": {"path": f"{ODD}.png"}},
    }
    graph_of(**readers).save(shell.folder / f"{ODD}.kgraph")
    shell("render %.kgraph -o %/%.png --show image.rgb --graph")
    assert load_any(shell.folder / ODD / f"{ODD}.png").nodes["image"]["values"]["path"] == f"../{ODD}.png"
    shell("render %.kgraph -o %/%.usd --show shape")
    assert (shell.folder / ODD / f"{ODD}.usd").stat().st_size
    sine = {"type": "math.sin", "links": {"x": "maß.value"}}
    graph_of(maß=typed("float[]"), sine=sine, 数=output("sine.result")).save(shell.folder / f"{ODD}.kgraph")
    shell("export %.kgraph -o %/%.onnx")
    assert ODD.encode() in (shell.folder / ODD / f"{ODD}.onnx").read_bytes()


def test_the_editor_opens_and_saves(shell):
    """The names are in the script's text, since Qt's dialogs also give them as Unicode."""
    script = f"""
        from pathlib import Path
        from kernelgraph.cli.utf8 import restart_in_utf8
        restart_in_utf8()
        from kernelgraph.editor import application
        from kernelgraph.editor.files import storage
        storage.folder = lambda: Path("settings").absolute()
        qt, window = application.start(), application.Window()
        window.files.open(Path("{ODD}.kgraph"))
        window.document.save(Path("Ж.kgraph"))
        window.close()
    """
    (shell.folder / "script.py").write_bytes(textwrap.dedent(script).encode())
    shell.environment["QT_QPA_PLATFORM"] = "offscreen"
    shell.finish(shell.python("script.py"), 0)
    assert kg.load(shell.folder / "Ж.kgraph").data == GRAPH.data


def test_the_api(shell):
    """Which cannot start Python again, as the command line does. There, Python imports only modules named in ASCII."""
    (shell.folder / "größe.py").rename(shell.folder / "size.py")
    (shell.folder / f"{ODD}.py").write_bytes(CODE.replace("import ", "import size as ").encode())
    script = """
        import sys, tempfile, kernelgraph as kg
        graph = kg.load(sys.argv[1] + ".kgraph")
        graph.save("../moved.kgraph")
        try:
            kg.Runner(graph, optimize=False).run()  # whose code Warp loads from a file
        except kg.Error as error:
            print(error.message.rpartition("; ")[2])
        tempfile.tempdir = sys.argv[2]
        print(*kg.Runner(graph).run().values())
    """
    printed = shell.finish(shell.python("-c", textwrap.dedent(script), ODD, shell.folder.parent), 0)
    assert printed.startswith("set TMPDIR to a name in ASCII\n[3. 6.]\n../moved.kgraph: the code imports size")
    assert kg.load(shell.folder.parent / "moved.kgraph").nodes["data"]["values"] == {"path": f"{ODD}/{ODD}.npy"}
