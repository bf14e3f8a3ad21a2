"""An approval covers the files that a graph takes code from, as they were when it was last open."""

import pytest
from PySide6.QtWidgets import QMessageBox

import kernelgraph as kg
from kernelgraph.editor.canvas import personal
from kernelgraph.editor.document import Document
from kernelgraph.editor.files import drafts, storage
from kernelgraph.model.editing import edits
from kernelgraph.model.graph import blank
from support import graph_of, kernel, output

Button = QMessageBox.StandardButton


def script(head, value="1.0"):
    code = f"{head}\ndef compute(inputs, outputs):\n    outputs.y = [{value}]\n"
    return {"type": "python", "outputs": {"y": "float[]"}, "code": code}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-16" if name == "wide.py" else "utf-8")


def saved(folder, graph, **modules):
    write(folder, {"g.kgraph": graph.dumps()} | {f"{name}.py": text for name, text in modules.items()})
    return folder / "g.kgraph"


def test_each_kind_of_file_is_covered_and_no_other(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "folder", lambda: tmp_path / "settings")
    folder, link = tmp_path / "work", {"type": "group", "file": "../parts/part.kgraph"}
    nodes = {"k": kernel("pass", "import pack.sub"), "f": {"type": "python", "code_file": "code/step.py"}}
    graph = graph_of({"code": "import shared"}, g={"type": "group", "nodes": nodes}, linked=link)
    part = graph_of(p=script("from beside_part import x"), deep={"type": "group", "file": "deep.kgraph"})
    covered = {
        "../parts/part.kgraph": part.dumps(),
        "../parts/deep.kgraph": graph_of(back={"type": "group", "file": "part.kgraph"}).dumps(),
        "../parts/beside_part.py": "",
        "code/step.py": "def compute(inputs, outputs):\n    import wide, PIL",
        "wide.py": "import indirect",
        "indirect.py": "raise SystemExit",
        "shared.py": "",
        "pack/__init__.py": "",
        "pack/sub/more.py": "import from_pack",
        "from_pack.py": "",
        "../elsewhere/linked.py": "",
    }
    write(folder, covered)
    (folder / "pack/link").symlink_to(tmp_path / "elsewhere")
    (folder / "pack/loop").symlink_to(folder / "pack")
    text, path = graph.dumps(), saved(folder, graph)
    storage.trust(text, path)
    write(folder, dict.fromkeys(["notes.txt", "other.py", "math.py", "pack/__pycache__/a.pyc", "pack/a.csv"], "1"))
    assert storage.is_trusted(text, path)
    for name in [*covered, "PIL.py", "PIL/__init__.py", "PIL.pyc", "shared/__init__.py", "pack/new.py"]:
        write(folder, {name: covered.get(name, "") + "\n# changed"})
        assert not storage.is_trusted(text, path), name
        write(folder, covered) if name in covered else (folder / name).unlink()
        assert storage.is_trusted(text, path), name

    text = graph_of(p=script("import importlib\nimportlib.import_module('oth' + 'er')")).dumps()
    storage.trust(text, path)
    write(folder, {"other.py": "2"})
    assert not storage.is_trusted(text, path)


def test_a_library_cannot_import_a_module_that_the_graph_does_not(tmp_path, monkeypatch):
    write(tmp_path / "site", {"hopeful.py": "try:\n    from optional import N\nexcept ImportError:\n    N = 1.0"})
    monkeypatch.syspath_prepend(tmp_path / "site")
    path = saved(tmp_path / "work", graph_of(p=script("import hopeful", "hopeful.N")), optional="N = 2.0")
    assert kg.Runner(kg.load(path)).run()["p.y"] == 1


def test_saving_elsewhere_from_python_names_the_modules(tmp_path, caplog):
    graph = kg.load(saved(tmp_path / "a", graph_of(p=script("import one, two, same")), one="", two="", same=""))
    write(tmp_path / "b", {"two.py": "N = 1", "same.py": ""})
    graph.save(tmp_path / "b/g.kgraph")
    missing, different = caplog.messages
    assert "imports one" in missing and "another two" in different


def test_changes_ask_again_only_if_they_were_made_while_it_was_closed(open_window, tmp_path, monkeypatch):
    graph = graph_of(p=script("import helper", "helper.N"), y=output("p.y"))
    path, mark = saved(home := tmp_path / "work", graph, helper="N = 1.0"), tmp_path / "ran"
    user = open_window()
    window, files, document = user.window, user.window.files, user.document
    files.may_drop = lambda: True

    def objection():
        user.settle()
        return window.trust_bar.text.text()

    def reopened(**changes):
        files.new()
        write(home, {f"{name}.py": text for name, text in changes.items()})
        files.open(storage.recent()[0])
        return objection()

    files.open(path)
    assert "not approved" in objection()
    user.click(window.trust_button)
    write(home, {"helper.py": "from second import N", "second.py": "N = 2.0"})
    assert not reopened() and user.shown() == [2]
    said = reopened(second=f"import third\nopen({str(mark)!r}, 'w').close()\nN = 3.0", third="")
    assert "second.py has changed, third.py is new" in said and not mark.exists()
    assert reopened() == said  # to have been open is not enough
    user.click(window.trust_button)
    assert user.shown() == [3] and not reopened()

    # A draft keeps up with the user's edits, and not with later ones.
    document.edit("Change", lambda graph: edits.set_settings(graph, fps=30))
    draft = drafts.Draft(window.autosave.draft.file)
    user.until(draft.file.exists)
    write(home, {"third.py": "# mine"})
    user.until(lambda: draft.read().trusted)
    (left := drafts.Draft()).write(draft.read())
    left.release()
    files.new()
    window.offer.look()
    write(home, {"third.py": "# not mine"})
    user.click(window.offer.recover_button)
    assert "third.py has changed" in objection()
    user.click(window.trust_button)

    # In another folder, the modules are brought along, and none is replaced.
    write(other := tmp_path / "other", {"third.py": "# another"})
    asked, answers = [], iter([Button.Cancel, Button.Save, Button.Yes])
    monkeypatch.setattr(files, "_tell", lambda icon, question, *rest: asked.append(question) or next(answers))
    assert not files._save_to(other / "g.kgraph") and files._save_to(other / "g.kgraph")
    assert "third" in asked[1] and "Copy helper.py, second.py" in asked[2]
    assert (other / "third.py").read_text() == "# another" and not reopened() and user.shown() == [3]

    document.open(graph_of(odd={"type": "lost.read", "values": {"path": "a.bin"}}), trusted=True)
    answers = iter([Button.Cancel])
    assert not files._save_to(other / "odd.kgraph") and "odd.path" in asked[-1]

    write(personal.folder(), {"mine.py": script("")["code"]})
    document.open(graph_of(p={"type": "python", "code_file": str(personal.folder() / "mine.py")}), trusted=True)
    document.save(personal.folder() / "entry.kgraph")
    files.new()
    assert personal.entries({})[0].is_trusted
    write(personal.folder(), {"mine.py": "# changed"})
    assert not personal.entries({})[0].is_trusted


@pytest.mark.parametrize("is_typed", [True, False])
def test_an_untitled_graph_asks_before_it_imports_from_the_current_folder(qapp, tmp_path, monkeypatch, is_typed):
    write(tmp_path, {"PIL.py": ""})
    monkeypatch.chdir(tmp_path)
    document = Document()
    document.open(blank() if is_typed else graph_of(p=script("import PIL")), trusted=True)
    document.edit("Add", lambda graph: edits.add_node(graph, "q", script("import PIL")))
    assert not document.trusted and "PIL.py from the current folder" in document.objection
    document.approve()
    document.edit("Add", lambda graph: edits.add_node(graph, "r", script("import PIL")))
    assert document.trusted
