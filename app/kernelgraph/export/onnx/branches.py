"""A Switch as ONNX's If, with the operators that only one branch needs inside that branch."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile
from typing import TypeAlias

import onnx
from onnx import helper

from kernelgraph.export.onnx.tensors import INT64, Tensor

Scope: TypeAlias = tuple[tuple[str, str], ...]  # each If around an operator, and the side of it
_SIDES = ("then_branch", "else_branch")


def switch(index: Tensor, branches: Mapping[int, Tensor]) -> Tensor:
    """Each If takes its two results as inputs for now, so that dead code is found as for any other operator."""
    writer, (*others, result) = index.writer, branches.values()
    matches = index.equals(list(branches)).apply("NonZero", dtype=INT64, rank=2)
    place = matches.apply("Reshape", [1], rank=1)  # which fails for an index that has no branch
    for number, tensor in reversed(list(enumerate(others))):
        name = writer.name("If")
        writer.nodes.append(helper.make_node("If", [place.equals(number).name, tensor.name, result.name], [name], name))
        result = Tensor(writer, name, result.dtype, result.rank)
    return result


def nested(nodes: Sequence[onnx.NodeProto], outputs: Iterable[str]) -> list[onnx.NodeProto]:
    """Moves each operator into the innermost branch that holds all its uses. There must be no dead code."""
    scopes: dict[str, Scope] = dict.fromkeys(outputs, ())
    bodies: dict[Scope, list[onnx.NodeProto]] = defaultdict(list)
    for node in reversed(nodes):
        scope = _common(*(scopes[name] for name in node.output if name in scopes))
        bodies[scope].append(node)
        for place, name in enumerate(node.input):
            use = (*scope, (node.name, _SIDES[place - 1])) if node.op_type == "If" and place else scope
            scopes[name] = _common(scopes.get(name, use), use)

    def body(scope: Scope) -> list[onnx.NodeProto]:
        return [with_branches(node, scope) if node.op_type == "If" else node for node in reversed(bodies[scope])]

    def with_branches(node: onnx.NodeProto, scope: Scope) -> onnx.NodeProto:
        graphs = {}
        for side, result in zip(_SIDES, node.input[1:], strict=True):
            name = f"{node.name}/{side}"
            inside = [*body((*scope, (node.name, side))), helper.make_node("Identity", [result], [name])]
            graphs[side] = helper.make_graph(inside, name, [], [helper.make_empty_tensor_value_info(name)])
        return helper.make_node("If", node.input[:1], node.output, node.name, None, None, None, **graphs)

    return body(())


def _common(*scopes: Scope) -> Scope:
    return tuple(same[0] for same in takewhile(lambda same: len(set(same)) == 1, zip(*scopes, strict=False)))
