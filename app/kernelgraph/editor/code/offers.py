"""What Alt+Enter can do to a node's code: each offer has its words and its edit."""

import ast
import difflib
from collections.abc import Callable
from dataclasses import dataclass, field

from kernelgraph.editor.code import missing
from kernelgraph.editor.code.follower import SHARED, Follower
from kernelgraph.editor.code.missing import Missing
from kernelgraph.editor.document import Document
from kernelgraph.model.editing import clock, following, inside
from kernelgraph.model.editing.splicing import spliced
from kernelgraph.model.graph import Graph
from kernelgraph.worker.protocol.advice import Texts

_MOST_LINES = 3


@dataclass(frozen=True)
class Offer:
    verb: str
    text: str
    accept: Callable[[], object]
    remarks: dict[ast.expr, str] = field(default_factory=dict)  # on the parts of the code that it is about


def correction(follower: Follower, owner: str, code: str, wanted: list[Missing]) -> Offer | None:
    if not (slips := [item for item in wanted if item.meant]):
        return None
    texts: dict[ast.expr | ast.stmt, str] = {
        use: f"{ast.unparse(use.value)}.{item.meant}" if isinstance(use, ast.Attribute) else item.meant
        for item in slips
        for use in item.uses
    }
    for use in [use for use in texts if isinstance(use, ast.Attribute) and use.value in texts]:
        del texts[use]  # its bundle comes first

    def correct(root: Graph) -> Graph:
        return follower.with_code(root, owner, spliced(code, texts))

    return Offer(
        "Correct",
        f"Did you mean {', '.join(f'{item.meant} for {item.key}' for item in slips)}?",
        lambda: follower.document.edit("Correct Spelling", correct, group=""),
        {use: f"Alt+Enter changes it to {item.meant}." for item in slips for use in item.uses},
    )


def creation(document: Document, name: str, code: str, wanted: list[Missing]) -> Offer | None:
    if not wanted:
        return None

    def create(graph: Graph) -> Graph:
        graph = missing.create(graph, name, wanted, code)
        group = inside.find(document.root_wiring, document.group)
        is_repeated = bool(group and group[0].graph.nodes[group[1]].keys() & {"repeat", "until"})
        inputs = [item.name for item in wanted if item.side == "inputs"]
        return clock.link_to_clock(graph, name, inputs, document.library, is_repeated)

    label = "Create Parameters" if document.wiring.specs[name].signature else "Create Attributes"
    captions = [f"{item.side[:-1]} {item.name} ({item.type})" for item in wanted]
    pairs = zip(wanted, captions, strict=True)
    remarks = {use: f"Alt+Enter creates the {caption}." for item, caption in pairs for use in item.uses}
    return Offer("Create", f"New: {', '.join(captions)}", lambda: document.edit(label, create), remarks)


def rewriting(follower: Follower, owner: str, written: Texts, rewritten: Texts) -> Offer | None:
    if written == rewritten:
        return None

    def rewrite(root: Graph) -> Graph:
        for whose, old, new in zip((owner, SHARED), written, rewritten, strict=True):
            root = root if old == new else follower.with_code(root, whose, new)
        return root

    lines = [line for old, new in zip(written, rewritten, strict=True) for line in _changed_lines(old, new)]
    more = [f"and {len(lines) - _MOST_LINES} more"] * (len(lines) > _MOST_LINES)
    text = "\n".join(["In Warp:", *lines[:_MOST_LINES], *more])
    return Offer("Rewrite", text, lambda: follower.document.edit("Rewrite as Warp", rewrite, group=""))


def removal(document: Document, name: str) -> Offer | None:
    """For the names that a plain kernel lacks, as when its file was changed while the graph was closed."""
    if not (document.wiring.specs[name].signature and (gone := following.leftovers(document.graph, name))):
        return None
    text = f"Linked or set, but not in the code: {', '.join(gone)}"
    return Offer("Remove", text, lambda: document.edit("Remove Leftovers", lambda graph: following.adopt(graph, name)))


def _changed_lines(old: str, new: str) -> list[str]:
    """As they become. New helpers are left out."""
    lines = new.split("\n")
    blocks = difflib.SequenceMatcher(None, old.split("\n"), lines, autojunk=False).get_opcodes()
    return [line.strip() for kind, _, _, start, end in blocks if kind == "replace" for line in lines[start:end]]
