from PySide6.QtWidgets import QLineEdit

from support import graph_of, output, typed


def test_a_number_typed_into_a_float_input_reaches_a_double_whole(open_window):
    total = {"type": "math.add", "links": {"a": "rate.value", "b": "zero.value"}}
    user = open_window(graph_of(rate=typed("float", 0.5), zero=typed("double", 0), k=total, y=output("k.result")))
    user.click(user.header("rate"))
    field = user.inspector.values.controls["value"].findChild(QLineEdit)
    user.fill(field, "0.123456789012")
    user.settle()
    assert user.nodes["rate"]["values"] == {"value": 0.123456789012} and field.text() == "0.123456789012"
    user.click(user.header("k"))
    user.settle()
    assert user.viewer.shown.data.ravel().tolist() == [0.123456789012]
