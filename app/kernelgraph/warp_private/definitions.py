"""What Warp keeps of a kernel, a function, a struct or a type, from which its source can be written again."""

from typing import Any, NamedTuple

from warp._src import codegen, context, types


class Definition(NamedTuple):
    function: Any  # the Python one
    source: str  # as it was when Warp read it
    types: dict[str, Any]  # of its parameters, and "return"
    statics: dict[str, Any]  # what each `wp.static` came to when it was defined, by the text of its expression


def definition(defined: Any) -> Definition:
    """Of a `wp.Kernel`, or of one overload of a `wp.Function`."""
    adjoint = defined.adj
    return Definition(defined.func, adjoint.source, adjoint.arg_types, adjoint.resolved_static_expressions)


def overloads(function: Any) -> list[Any]:
    """Those that were written, without the instances that Warp has made of generic ones."""
    found = [*function.user_overloads.values(), *function.user_templates.values()]
    return [overload for overload in found if not overload.generic_parent]


def snippets(overload: Any) -> list[str | None]:
    """The arguments of its `wp.func_native`, if it has one."""
    given = [overload.native_snippet, overload.adj_native_snippet, overload.replay_snippet]
    return [] if given[0] is None else given


def companions(overload: Any) -> dict[str, Any]:
    """Its own gradient and replay functions, by their decorators' names."""
    found = {"func_grad": overload.custom_grad_func, "func_replay": overload.custom_replay_func}
    return {decorator: function for decorator, function in found.items() if function}


def module_options(kernel: context.Kernel) -> dict[str, Any]:
    return dict(kernel.module.options)


def members(value: Any) -> dict[str, Any] | None:
    """The types in a `wp.struct`. None for anything else."""
    return {name: var.type for name, var in value.vars.items()} if isinstance(value, codegen.Struct) else None


def array_parts(value: Any) -> tuple[Any, int] | None:
    """The element type and the rank of an array's annotation, in either spelling."""
    is_annotation = types.is_array(value) and not isinstance(value, type) and not getattr(value, "ptr", None)
    return (value.dtype, value.ndim) if is_annotation else None


def tile_parts(value: Any) -> tuple[Any, Any] | None:
    """The element type and the shape of a tile's annotation."""
    return (value.dtype, value.shape) if types.is_tile(value) else None


def referent(value: Any) -> Any:
    """`T` of `wp.ref[T]`. None for anything else."""
    return value.value_type if isinstance(value, types.Reference) else None
