"""A lowered program as the tables of a package's manifest, and back. See docs/packages.md."""

import hashlib
from dataclasses import fields
from typing import Any

import numpy as np

from kernelgraph.compiler.graph import ir
from kernelgraph.model.ports import Table
from kernelgraph.model.types import parse_type
from kernelgraph.model.values import Array

_OPS = ir.Launch, ir.Loop, ir.Frames, ir.Convert, ir.Copy, ir.Check, ir.Fail, ir.Clock, ir.Pointer, ir.Keys, ir.Build
_KINDS = {kind.__name__.lower(): kind for kind in _OPS}
_VARIABLES = {"target", "targets", "source", "arguments", "starts", "frame", "parts", "results"}
_VARIABLES |= {"index", "until", "idle"}  # of a loop


class Encoder:
    def __init__(self, members: dict[str, bytes]) -> None:
        self.members = members
        self.variables: list[Table] = []
        self._numbers: dict[ir.Var, int] = {}
        self._owners: dict[str, str] = {}  # for the nodes' identities, which differ from one process to the next

    def stored(self, var: ir.Var, array: Array) -> int:
        """Gives a variable the contents that it has when the package is loaded."""
        number, data = self.encoded(var), array.tobytes()
        self.variables[number]["data"] = name = f"data/{hashlib.sha256(data).hexdigest()[:32]}"
        self.members[name] = data
        return int(number)

    def encoded(self, item: Any) -> Any:
        match item:
            case ir.Var() if item not in self._numbers:
                table = {"type": str(item.type), "dtype": item.dtype.str, "shape": self.encoded(item.layout)}
                self._numbers[item] = len(self.variables)
                self.variables.append(table | ({"written": True} if item.is_written else {}))
                return self._numbers[item]
            case ir.Var():
                return self._numbers[item]
            case ir.Length():
                return {"length": self.encoded(item.var)}
            case ir.BundleVar():
                return self.encoded(item.attributes)
            case ir.Slot():
                return list(item._replace(node=self._owners.setdefault(item.node, str(len(self._owners)))))
            case ir.Op():
                given = ((f.name, value) for f in fields(item) if (value := getattr(item, f.name)) != f.default)
                return {"kind": type(item).__name__.lower()} | {name: self.encoded(value) for name, value in given}
            case tuple():
                for constant in (part for part in item if isinstance(part, ir.Constant)):
                    self.stored(constant.target, np.asarray(constant.data))
                return [self.encoded(part) for part in item if not isinstance(part, ir.Constant)]
            case dict():
                return {name: self.encoded(part) for name, part in item.items()}
        return item


def decoded(function: Table) -> tuple[list[ir.Var], tuple[ir.Op, ...]]:
    """Its variables and its ops. There are no constants among those: a variable with stored data is an input."""
    variables: list[ir.Var] = []

    def shape(sizes: list[Any]) -> ir.Shape:
        return tuple(ir.Length(variables[size["length"]]) if isinstance(size, dict) else int(size) for size in sizes)

    def tree(item: Any) -> Any:
        if isinstance(item, dict):
            return {name: tree(part) for name, part in item.items()}
        return tuple(map(tree, item)) if isinstance(item, list) else variables[item]

    def attribute(name: str, item: Any) -> Any:
        match name:
            case "ops":
                return tuple(map(op, item))
            case "carried":
                return tuple(ir.Carry(*three) for three in tree(item))
            case "dim":
                return shape(item)
            case "slot":
                return ir.Slot(*item)
        return tree(item) if name in _VARIABLES else tuple(item) if isinstance(item, list) else item

    def op(table: Table) -> ir.Op:
        made: ir.Op = _KINDS[table["kind"]](**{k: attribute(k, item) for k, item in table.items() if k != "kind"})
        return made

    for table in function["variables"]:
        kind, dtype = parse_type(table["type"]), np.dtype(table["dtype"])
        variables.append(ir.Var(kind, dtype, shape(table["shape"]), table.get("written", False)))
    return variables, tuple(map(op, function["ops"]))
