"""Mistyped keys and `carry`, in the window."""

import kernelgraph as kg
from support import graph_of, kernel

MISTYPED = """format = 1
author = "Ada"

[graph]
frame = 10  # short

[nodes.rate]
type = "input"
data = "float"
value = 2.0

[nodes.y]
type = "output"
links = { value = "rate.value" }
"""


def test_keys_are_marked_and_corrected_and_carry_is_typed(open_window):
    user = open_window(kg.loads(MISTYPED))
    bar = user.window.key_bar
    assert bar.isVisible() and [line.partition(":")[0] for line in bar.text.text().split("\n")] == [
        "Error",
        "Error",
        "Warning",
    ]
    assert "values" in user.session.status("rate").error.message
    user.click(bar.correct)
    user.settle()
    assert user.document.root.setting("frames") == 10 and user.nodes["rate"]["values"] == {"value": 2.0}
    assert not user.session.has_errors and not bar.correct.isVisible() and "author" in bar.text.text()
    user.keys("Ctrl+Z")
    assert user.document.root.dumps() == MISTYPED and bar.correct.isVisible()

    halve = kernel("i = wp.tid()\noutputs.y[i] = 0.5 * inputs.x[i]", iterations=3, values={"x": [8.0]})
    user.document.open(graph_of(k=halve), trusted=True)
    user.settle()
    user.click(user.header("k"))
    user.settle()
    assert not bar.isVisible() and "carry" in user.inspector.error.text()
    user.fill(user.inspector.kernel.carry, "x y")
    assert "input = output" in user.window.notice.text()
    user.fill(user.inspector.kernel.carry, "x = y")
    user.fill(user.inspector.kernel.inputs.rows[0].name_field, "p")
    user.settle()
    assert user.inspector.kernel.carry.text() == "p = y" and user.viewer.shown.data.tolist() == [[1]]
