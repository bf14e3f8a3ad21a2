"""How the real window responds, each figure beside its yardstick from the same run. See docs/performance.md.

    python tests/benchmarks/editor.py [edit] [stalls] [slider] [handle] [playback] [uncapped] [opening]

It needs a display, or xvfb-run. The exit status is 1 if a target is missed.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import warp as wp
import workloads
from peers.with_warp import direct_kernel
from PySide6.QtCore import QEvent, QEventLoop, QObject, QPoint, QPointF, Qt, QTimer
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QSlider, QWidget

import kernelgraph as kg
from kernelgraph.editor import application, system
from kernelgraph.editor.window import Window
from kernelgraph.model import examples
from kernelgraph.model.editing import edits
from kernelgraph.model.graph import blank
from kernelgraph.model.wiring import Wiring
from kernelgraph.runtime.devices import start_warp

GRAPHS = Path(__file__).parent / "graphs"
ROUNDS, EDITS, TICKS, NODES = 3, 7, 100, 1000
LEFT, NO_KEYS = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
RINGS = """
format = 1
[nodes.rings]
type = "kernel"
position = [0, 0]
dim = [1024, 1024]
inputs = {{ frequency = {{ type = "float", min = 0.01, max = 0.2 }} }}
outputs = {{ image = "{type}[,]" }}
values = {{ frequency = 0.05 }}
code = '''
@wp.kernel
def compute(inputs: Inputs, outputs: Outputs):
    i, j = wp.tid()
    wave = 0.5 + 0.5 * wp.sin(inputs.frequency * wp.length(wp.vec2(float(i - 512), float(j - 512))))
    outputs.image[i, j] = {pixel}
'''
"""
BALL = """
format = 1
[nodes.ball]
type = "geometry.sphere"
[nodes.move]
type = "geometry.transform"
links = { geometry = "ball.geometry" }
"""
PIXELS = {"float": "wave", "color3": "wp.vec3(wave, wave * wave, 1.0 - wave)"}


class Screen(QObject):
    """Counts the previews that the viewer has painted."""

    def __init__(self, viewer):
        super().__init__()
        self.viewer, self.last, self.count, self.loop = viewer, viewer.shown, 0, QEventLoop()
        for widget in viewer.stack.currentWidget(), *viewer.stack.currentWidget().findChildren(QWidget):
            widget.installEventFilter(self)

    def eventFilter(self, watched, event):
        if event.type() == QEvent.Type.Paint and self.viewer.shown is not self.last and not self.viewer.busy:
            self.last, self.count = self.viewer.shown, self.count + 1
            self.loop.quit()  # which takes effect once the window has been painted and flushed
        return False


def seconds(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def wait(condition=None, milliseconds=1):
    while True:
        loop = QEventLoop()
        QTimer.singleShot(milliseconds, loop.quit)
        loop.exec()
        if not condition or condition():
            return


def settle(window):
    session = window.session
    wait(lambda: session.is_ready and not (session.busy or window.viewer.busy), milliseconds=20)
    assert not session.failure and not window.commands["error"].isEnabled()


def show(window, graph):
    window.document.open(edits.set_settings(graph, device="cpu"), trusted=True)
    settle(window)


def example(name):
    return kg.load(examples.paths()[name])


def edit(window):
    """From Ctrl+Enter to the repainted viewer, beside Warp's own compile of the same code."""
    graph = edits.set_value(kg.load(GRAPHS / "julia.kgraph"), "size", "value", 256)
    name, node = next((name, node) for name, node in graph.nodes.items() if node["type"] == "kernel")
    start_warp()
    # The opening graph comes from the cache, as it usually does, so that opening it does not warm the compiler.
    kg.Runner(graph, device="cpu").run()
    show(window, graph)
    window.document.select([name])
    wait(milliseconds=5000)

    def apply():
        before = window.viewer.shown
        window.commands["run"].trigger()
        wait(lambda: window.viewer.shown is not before)
        window.viewer.repaint()

    ours, theirs, compiles = [], [], window.session.compiles
    for number in range(EDITS):
        code = node["code"].replace("3.0 /", f"{2 + number / 10} /")
        window.code.editor.change_to(code)
        ours.append(1000 * seconds(apply))
        wait(milliseconds=300)
        theirs.append(1000 * seconds(lambda c=code: wp.load_module(direct_kernel(node | {"code": c}).module, "cpu")))
    assert window.session.compiles == compiles + EDITS and not window.session.status(name).error
    limit = 1.5 * np.median(theirs) + 100
    print(
        f"edit to preview: first {ours[0]:.0f} ms, median {np.median(ours):.0f} ms, worst {max(ours):.0f} ms; "
        f"Warp's warm compile {np.median(theirs):.0f} ms (target {limit:.0f} ms)"
    )
    return max(ours) <= limit


def delay(action):
    """The 99th percentile of how long an event waits, in ms, if it is as likely at one moment as at another."""
    turns, timer = [time.perf_counter()], QTimer(interval=2, timerType=Qt.TimerType.PreciseTimer)
    timer.timeout.connect(lambda: turns.append(time.perf_counter()))
    timer.start()
    action()
    timer.stop()
    moments = np.linspace(turns[0], turns[-1], 100_000, endpoint=False)
    waits = 1000 * (np.array(turns)[np.searchsorted(turns, moments)] - moments)
    return np.percentile(waits, 99), waits.max()


def stalls(window):
    session, delays = window.session, {}
    heavy = {"smoke at 640²": edits.set_value(example("smoke"), "start", "size", 640)}
    for name, graph in (heavy | {name: example(name) for name in ("splash", "ocean", "metaballs")}).items():
        show(window, graph)
        session.play(True)
        delays[f"playing {name}"] = delay(lambda: wait(lambda: session.frame > 20, milliseconds=6000))
        session.play(False)

    def compile_afresh():
        """Code that every kernel uses is edited during playback."""
        for number in range(4):
            compiles, code = session.compiles, shared.replace("return wp.vec2()", f"return wp.vec2({number + 1}e-30)")
            window.document.edit("Edit", lambda graph, code=code: edits.set_settings(graph, code=code))
            wait(lambda compiles=compiles: session.compiles != compiles, milliseconds=500)
            assert session.playing

    show(window, example("smoke"))
    shared = window.document.root.setting("code")
    session.play(True)
    delays["compiling smoke"] = delay(compile_afresh)
    session.play(False)
    for name, (usual, worst) in delays.items():
        print(f"{name}: stalls {usual:.0f} ms at the 99th percentile (target 50 ms), {worst:.0f} ms at worst")
    return all(usual <= 50 for usual, _ in delays.values())


def on_slider(window):
    slider = next(slider for slider in window.inspector.findChildren(QSlider) if slider.isVisible())
    return slider.mapTo(window, slider.rect().center()) + QPoint(TICKS // 2, 0)


def on_handle(window):
    _, grip = window.viewer.handles.grips()[0]
    return window.viewer.display.mapTo(window, QPointF(*grip.tip).toPoint())


def drag(window, node, find=on_slider):
    """The ms from each move of the mouse, to the left from the place that `find` gives, to the repainted viewer."""
    window.document.select([node])
    settle(window)
    screen, start, handle = Screen(window.viewer), find(window), window.windowHandle()
    QTest.mousePress(handle, LEFT, NO_KEYS, start)
    settle(window)
    times = []
    for tick in range(TICKS):
        count, began = screen.count, time.perf_counter()
        QTest.mouseMove(handle, start - QPoint(tick + 1, 0))
        if screen.count == count:
            screen.loop.exec()
        times.append(1000 * (time.perf_counter() - began))
        wait(milliseconds=8)  # as a mouse reports
    QTest.mouseRelease(handle, LEFT, NO_KEYS, start - QPoint(TICKS, 0))
    return np.percentile(times, [50, 90])


def slider(window):
    met = []
    for type, pixel in PIXELS.items():
        graph = kg.loads(RINGS.format(type=type, pixel=pixel))
        runner = kg.Runner(graph, device="cpu")
        runner.run()
        own = 1000 * np.median([seconds(lambda r=runner: (r.invalidate(), r.run(copy=False))) for _ in range(20)])
        show(window, graph)
        median, slow = drag(window, "rings")
        print(
            f"slider on a 1024² image of {type}: median {median:.0f} ms, 90th percentile {slow:.0f} ms; "
            f"the kernel {own:.1f} ms (target {own + 35:.0f} ms)"
        )
        met.append(slow <= own + 35)
    return all(met)


def handle(window):
    """The same value of the same graph is dragged both ways."""
    rings = RINGS.format(type="float", pixel="wave").replace("max = 0.2", 'max = 0.5, handle = "radius"')
    met = []
    for title, text, node in (("a 1024² image", rings, "rings"), ("a Transform", BALL, "move")):
        rounds = []
        for find in [on_slider, on_handle] * ROUNDS:
            show(window, kg.loads(text))
            window.viewer.scene.zoom(0.2, QPointF())  # so that neither drag takes the ball out of sight
            rounds.append(drag(window, node, find))
        (theirs, their_slow), (ours, slow) = np.median(rounds[::2], axis=0), np.median(rounds[1::2], axis=0)
        limit = 1.1 * theirs + 1
        print(
            f"handle on {title}: median {ours:.1f} ms (target {limit:.1f} ms), 90th percentile {slow:.1f} ms; "
            f"its slider {theirs:.1f} and {their_slow:.1f} ms"
        )
        met.append(ours <= limit)
    return all(met)


def playback(window):
    """The examples that move, at their own frame rates."""
    session, met = window.session, []
    for name in workloads.live_examples():
        show(window, example(name))
        before = window.viewer.shown
        session.play(True)
        wait(milliseconds=3000)  # for what only playing compiles
        first, spent = session.frame, seconds(lambda: wait(milliseconds=6000))
        if window.viewer.shown is not before:
            rate, wanted = (session.frame - first) / spent, window.document.root.setting("fps")
            print(f"{name}: plays at {rate:.0f} of its {wanted} frames a second")
            met.append(rate >= min(15, 0.95 * wanted))
        session.play(False)
    return all(met)


def race(window, runner):
    """Frames a second in the editor and headless, over the same frames, and the editor's previews a second."""
    session = window.session
    session.reset()
    settle(window)
    screen, began = Screen(window.viewer), time.perf_counter()
    session.play(True)
    wait(milliseconds=4000)
    frames, shown, spent = session.frame, screen.count, time.perf_counter() - began
    session.play(False)
    settle(window)
    return frames / spent, frames / seconds(lambda: runner.run(frames=frames, copy=False)), shown / spent


def uncapped(window):
    """The examples that move, and are seen as a picture."""
    met = []
    window.session.set_uncapped(True)
    for name in workloads.live_examples():
        graph = example(name)
        if Wiring(graph, window.document.library).kinds.isdisjoint(["time", "feedback"]):
            continue
        show(window, graph)
        if window.viewer.shown.kind != "image":
            continue
        runner = kg.Runner(graph, device="cpu")
        runner.run(frames=10)
        window.session.step(10)  # for what only playing compiles
        settle(window)
        rounds = np.array([race(window, runner) for _ in range(ROUNDS)])
        (ours, headless, shown), share = np.median(rounds, axis=0), np.median(rounds[:, 0] / rounds[:, 1])
        print(
            f"{name}, uncapped: {ours:.0f} frames a second, {share:.0%} of {headless:.0f} headless (target 70%); "
            f"the view refreshes {shown:.1f} times a second (target 20)"
        )
        met.append(share >= 0.7 and shown >= 20)
    window.session.set_uncapped(False)
    return all(met)


def items_alone(wiring, size):
    """The same nodes, ports and wires as NodeGraphQt's stock items in its stock viewer, with no model behind them."""
    from NodeGraphQt.qgraphics.node_base import NodeItem
    from NodeGraphQt.widgets.viewer import NodeViewer

    viewer, ports = NodeViewer(), {}
    viewer.resize(size)
    viewer.show()
    wait(milliseconds=100)
    began = time.perf_counter()
    for name, spec in wiring.specs.items():
        item = NodeItem(name)
        item.visible = True
        ports |= {(name, "in", port): item.add_input(port) for port in spec.inputs}
        ports |= {(name, "out", port): item.add_output(port, multi_port=True) for port in spec.outputs}
        viewer.add_node(item, wiring.graph.nodes[name]["position"])
    for name, links in wiring.links.items():
        for port, (source, output) in links.items():
            viewer.establish_connection(ports[source, "out", output], ports[name, "in", port])
    spent = time.perf_counter() - began
    viewer.close()
    viewer.deleteLater()
    return spent


def opening(window):
    """From the file to the painted canvas. NodeGraphQt's time has neither reading nor painting in it."""
    graph = kg.loads(workloads.chain(NODES - 1))
    places = {name: (240 * (index % 40), 220 * (index // 40)) for index, name in enumerate(graph.nodes)}
    path = Path(os.environ["WARP_CACHE_PATH"]) / "large.kgraph"
    edits.move_nodes(graph, places).save(path)

    def open_and_paint():
        window.document.open(kg.load(path), trusted=True)
        wait()
        window.repaint()

    rounds = []
    for _ in range(ROUNDS):
        show(window, blank())
        ours = seconds(open_and_paint)
        evaluated = ours + seconds(lambda: settle(window))
        assert len(window.canvas.mirror.nodes) == NODES
        rounds.append([ours, evaluated, items_alone(window.document.wiring, window.canvas.size())])
    ours, evaluated, theirs = np.median(rounds, axis=0)
    print(
        f"{NODES:,} nodes: open in {ours:.2f} s, {ours / theirs:.2f}x NodeGraphQt's {theirs:.2f} s for its items "
        f"(target 2x); with every result and thumbnail {evaluated:.2f} s"
    )
    return ours <= 2 * theirs


def main():
    parts = {part.__name__: part for part in (edit, stalls, slider, handle, playback, uncapped, opening)}
    system.prepare(needs_display=True)
    application.start()
    window = Window(remember=False)
    window.show()
    window.activateWindow()
    try:
        settle(window)
        wait(milliseconds=8000)  # while the workers warm their compilers
        met = [parts[name](window) for name in sys.argv[1:] or parts]
    finally:
        window.session.close()
    return all(met)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ["WARP_CACHE_PATH"] = cache
        sys.exit(0 if main() else 1)
