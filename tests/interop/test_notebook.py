"""Cells, in a real IPython kernel."""

import base64
import io
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from support import ROOT, blocks

pytest.importorskip("ipykernel")
manager = pytest.importorskip("jupyter_client.manager")


@pytest.fixture(scope="module")
def cell(tmp_path_factory):
    """Runs a cell, and gives what it displays, in order: each a message's type and its data by media type."""
    folder = tmp_path_factory.mktemp("notebook")
    with pytest.MonkeyPatch.context() as patch:
        for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR"):
            patch.setenv(name, str(folder / name))
        kernel, client = manager.start_new_kernel(cwd=folder)

    def cell(code, fails=False):
        messages = []
        reply = client.execute_interactive(code, output_hook=messages.append, timeout=200)["content"]
        assert (reply["status"] == "error") == fails, "\n".join(reply.get("traceback", ()))
        assert not [message["content"] for message in messages if message["msg_type"] == "stream"]
        return [
            (message["msg_type"], message["content"]["data"]) for message in messages if "data" in message["content"]
        ]

    try:
        cell(f"import sys; sys.path.append({str(ROOT / 'tests')!r})\nimport kernelgraph as kg, support")
        yield cell
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)


def value(shown):
    ((_, data),) = shown
    return eval(data["text/plain"])


def test_the_manual(cell):
    define, show = blocks("docs/from-python.md", "python")[-2:]
    ((_, diagram),) = cell(define)
    assert {"waves", "sharp", "picture"} <= set(ElementTree.fromstring(diagram["image/svg+xml"]).itertext())
    ((_, shown),) = cell(show)
    picture = np.asarray(Image.open(io.BytesIO(base64.b64decode(shown["image/png"]))))
    assert picture.shape == (480, 480, 4) and np.ptp(picture[..., 0]) > 200
    rows, columns = np.ogrid[:128:25, :128:25]
    expected = np.tanh(3 * np.sin(0.3 * np.hypot(rows - 64, columns - 64)))
    np.testing.assert_allclose(value(cell("runner.run()['picture'][::25, ::25].tolist()")), expected, atol=1e-4)


def test_a_cell_that_is_edited_and_run_again(cell):
    define = """
import warp as wp
GAIN = {}
@wp.func
def bend(x: float):
    return x {} GAIN
"""
    use = """
@wp.kernel
def apply(x: wp.array[float]):
    x[wp.tid()] = bend(x[wp.tid()])
builder = kg.Builder()
builder.add("k", apply, dim="x", values={"x": [1.0, 2.0]})
kg.Runner(kg.loads(builder.graph.dumps())).run()["k.x"].tolist()
"""
    for gain, operator, expected in [(3.0, "*", [3, 6]), (5.0, "+", [6, 7])]:
        cell(define.format(gain, operator))
        assert value(cell(use)) == expected


SLOW = """
import time, types, kernelgraph.runtime.progress as progress
ticks = iter(range(10**6))
progress.time = types.SimpleNamespace(monotonic=lambda: {} * next(ticks))  # each frame or step takes so long
"""
CLEARED = "update_display_data", {"text/html": "", "text/plain": ""}


def test_a_long_run_shows_a_bar_until_it_ends_or_fails(cell):
    cell("runner = kg.Runner(support.graph_of(clock={'type': 'time'}, y=support.per_frame('int', '1 // (9 - frame)')))")
    cell(SLOW.format(0.01))
    assert not cell("runner.run(9);")
    cell(SLOW.format(0.5))
    for code, fails in [("runner.run(9);", False), ("runner.run(20);", True)]:
        first, *later, last = cell(code, fails)
        assert first[0] == "display_data" and re.match(r"frame 2, 0:00:0\d left", first[1]["text/plain"])
        assert {kind for kind, _ in later} == {"update_display_data"} and last == CLEARED
        assert '<progress value="8"' in "".join(data["text/html"] for _, data in later)


def test_a_long_fit_shows_its_loss(cell):
    cell(SLOW.format(0.5))
    *_, (_, shown), last = cell("fit = kg.Runner(support.line_fit()).fit('loss', ['slope'])\nfit.run(6);")
    assert shown["text/plain"] == f"step 6, loss {value(cell('fit.losses[-1]')):.6g}, 0:00:00 left"
    assert last == CLEARED
