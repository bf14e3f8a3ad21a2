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
            members = list(vars(entry.load()).values())
        except (Exception, SystemExit) as error:
            reason = error if isinstance(error, Error) else describe(error)
            logging.getLogger("kernelgraph").warning("node pack '%s' did not load: %s", entry.value, reason)
            continue
        specs = [vars(member).get("_node_spec") if inspect.isfunction(member) else member for member in members]
        library |= {spec.type: spec for spec in specs if isinstance(spec, NodeSpec)}
    return library
