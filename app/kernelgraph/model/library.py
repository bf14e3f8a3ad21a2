"""Node packs: modules of declared node types, each made known by an entry point."""

import functools
import inspect
import logging
from importlib.metadata import entry_points

from kernelgraph.model.errors import Error, describe
from kernelgraph.model.specs import Library, NodeSpec


@functools.cache
def installed() -> Library:
    """The node types of every installed pack. One that fails to load is reported and left out."""
    library: dict[str, NodeSpec] = {}
    for entry in entry_points(group="kernelgraph.nodes"):
        try:
            members = _members(entry.load(), entry.module)
        except (Exception, SystemExit) as error:
            reason = error if isinstance(error, Error) else describe(error)
            logging.getLogger("kernelgraph").warning("node pack '%s' did not load: %s", entry.value, reason)
            continue
        specs = [vars(member).get("_node_spec") if inspect.isfunction(member) else member for member in members]
        library |= {spec.type: spec for spec in specs if isinstance(spec, NodeSpec)}
    return library


def _members(pack: object, name: str) -> list[object]:
    """What a pack defines or imports, after the same for each of its own submodules that has been imported."""
    own = list(vars(pack).values())
    inner = [member for member in own if inspect.ismodule(member) and member.__name__.rpartition(".")[0] == name]
    return [*(member for module in inner for member in _members(module, module.__name__)), *own]
