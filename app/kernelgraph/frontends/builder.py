"""The public Builder, which also takes kernels and node functions of this process."""

import sys
from typing import Any

from kernelgraph.model.editing import builder
from kernelgraph.model.errors import Error, InputError
from kernelgraph.model.ports import Table


class Builder(builder.Builder):
    __doc__ = builder.Builder.__doc__

    def add(self, name: str, type: Any, /, **keys: Any) -> None:
        """Add a node, with any of the keys that it could have in a file, such as `values`, `links` or `code`.

        `type` is the name of a node type, a `wp.Kernel` or a function declared with `kg.node`. The graph holds the
        source of those two, with the helpers and constants that they use.
        """
        try:
            table = {"type": type} if isinstance(type, str) else _table(type)
        except Error as error:
            raise error.at(name) from None
        if "values" in table and isinstance(keys.get("values"), dict):
            keys["values"] = table["values"] | keys["values"]
        super().add(name, table.pop("type"), **table | keys)


def _table(code: Any) -> Table:
    # These import Warp, which is slow to load.
    if spec := getattr(code, "_node_spec", None):
        from kernelgraph.frontends.function_nodes import function_table

        return function_table(spec)
    if isinstance(code, getattr(sys.modules.get("warp"), "Kernel", ())):
        from kernelgraph.frontends.kernel_source import kernel_table

        return kernel_table(code)
    raise InputError(f"add takes the name of a node type, a wp.Kernel or a kg.node function, not {code!r:.60}")
