"""Working out what `T` and `any` stand for, from what a node is given."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from kernelgraph.model import formula
from kernelgraph.model.errors import InputError, prefixed
from kernelgraph.model.node import Kind
from kernelgraph.model.ports import PortSpec, Table
from kernelgraph.model.specs import EXPRESSION, NodeSpec
from kernelgraph.model.types import ANY, DOUBLE, ELEMENTS, Element, Type, element_named
from kernelgraph.model.values import Data


class Loose(NamedTuple):
    """Numbers with no element type, as a file or a caller gives them. They take the type of what they meet."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    written: bool = False  # as Python numbers, whose 64 bits say nothing of the precision that is meant


Form: TypeAlias = Type | Loose | str  # all that decides types: for a menu, that is its choice

_KINDS = {"b": 0, "u": 1, "i": 1, "f": 2}
_PLAIN: list[np.dtype[Any]] = [np.dtype(bool), np.dtype(np.int32), np.dtype(np.float32)]  # by kind
_WIDER = {"float": "double", "int": "int64"}


def form_of(kind: Type, data: Data) -> Form:
    if isinstance(data, str):
        return data
    return Loose(data.dtype, data.shape, written=True) if kind.name == "any" and isinstance(data, np.ndarray) else kind


@dataclass(frozen=True)
class Binding:
    """A library node's types, for one set of inputs."""

    element: str  # T
    inputs: dict[str, Type]  # of the generic ones. A kernel casts their elements itself.
    by_component: bool  # the function is for numbers, and T is a vector
    loose: bool  # T's arrays had no element type, so the results have none
    written: bool = False  # T is double only to keep typed numbers' digits, so the results count as typed too
    vectors: frozenset[str] = frozenset()  # the inputs that are so, if a formula has functions of whole vectors

    def __hash__(self) -> int:
        return hash((self.element, *self.inputs.values()))

    @property
    def scalar(self) -> str:
        return _scalar(ELEMENTS[self.element])

    def element_of(self, port: PortSpec) -> str:
        if port.variable == "Complex":
            return "vec2d" if self.scalar == "double" else "vec2"
        return {"T": self.element, "Scalar": self.scalar}.get(port.variable, port.type.name)

    def loosens(self, output: PortSpec) -> bool:
        return self.loose and output.variable in ("T", "Scalar")

    def rank(self, spec: NodeSpec) -> int:
        """That of a kernel's results."""
        if spec.dim:
            return spec.inputs[spec.dim].type.rank if isinstance(spec.dim, str) else len(spec.dim)
        return max((kind.rank for name, kind in self.inputs.items() if spec.inputs[name].any_rank), default=0)


def is_generic(spec: NodeSpec, port: PortSpec) -> bool:
    """Whether `resolve` decides an input's type."""
    own_type = port.type.name == "any" and spec.runs_as == "kernel"
    return own_type or port.any_rank or port.variable in ("T", "Scalar")


def resolve(spec: NodeSpec, forms: Mapping[str, Form], exact: bool = False) -> Binding:
    """The types of a library node that is given these inputs, or only some of them.

    With `exact`, its results may be on their way to a double.
    """
    ports = {name: port for name, port in spec.inputs.items() if name in forms and is_generic(spec, port)}
    given: dict[str, Type | Loose] = {}
    for name in ports:
        form = forms[name]
        if isinstance(form, str) or (isinstance(form, Type) and not form.is_numeric):
            raise InputError(f"input '{name}' takes numbers, not {'text' if isinstance(form, str) else f'a {form}'}")
        given[name] = form
    operands = {name: form for name, form in given.items() if ports[name].variable == "T"}
    choice = next((forms[n] for n, port in spec.inputs.items() if port.variable == "type" and n in forms), None)
    allowed = [choice] if isinstance(choice, str) else list(spec.dtypes or ["float"])
    allowed += [] if choice or spec.runs_as == "kernel" else _other_sizes(spec, operands.values())

    vectors = [
        form.name
        for name, form in given.items()
        if isinstance(form, Type) and ports[name].type.name == "any" and form.name.startswith(("vec", "color"))
    ]
    whole = formula.taken_whole(spec.body) & given.keys() if spec.type == EXPRESSION else set()
    vectors = vectors or _loose_vectors({name: form for name, form in given.items() if name in whole})
    by_component = bool(vectors) and _lifts(spec)
    if by_component:
        scalar = _choose(allowed, (), operands)
        element = element_named(ELEMENTS[scalar].dtype, ELEMENTS[vectors[0]].shape)
        if not element:
            raise InputError(f"there are no vectors of {scalar}; split the {vectors[0]} into its components first")
    else:
        # Until an input of type T is known, it may be whatever suits the Scalars.
        awaits = not operands and any(port.variable == "T" for port in spec.inputs.values())
        deciding = (
            {name: form for name, form in given.items() if ports[name].variable == "Scalar"} if awaits else operands
        )
        element = _choose(allowed, _element_shape(allowed, operands, ports), deciding)
    # Of types that are stored alike, a colour stays a colour and a quaternion a quaternion.
    twins = [form.name for form in given.values() if isinstance(form, Type) and form.element == ELEMENTS[element]]
    element = next((name for name in twins if name.startswith("color")), element)

    leading = _leading(operands.values())
    loose = not choice and not ELEMENTS[element].shape and any(isinstance(form, Loose) for form in leading)
    wider = element_named(DOUBLE.element.dtype, ELEMENTS[element].shape)
    written = False
    if wider in allowed and element != wider and _keeps_digits(spec, element, given, exact):
        # A result with no element type takes the precision of what it meets, but a typed array has to keep its rank.
        element, loose = str(wider), loose or not any(form.rank for form in given.values() if isinstance(form, Type))
        written = loose
    binding = Binding(element, {}, by_component, loose, written)
    for name, port in ports.items():
        binding.inputs[name] = _passed(spec, name, port, given[name], binding)
    if whole and by_component:
        names = frozenset(name for name, kind in binding.inputs.items() if kind.element.shape)
        _, gives_vector = formula.for_vectors(spec.body, names, 1)
        return replace(binding, element=element if gives_vector else binding.scalar, vectors=names)
    return binding


def _loose_vectors(forms: Mapping[str, Type | Loose]) -> list[str]:
    """The types of those that have no element type, and whose last axis can be a vector's components."""
    shapes = {name: form.shape for name, form in forms.items() if isinstance(form, Loose) and form.shape}
    vectors = [f"vec{shape[-1]}" for shape in sorted(shapes.values(), key=len, reverse=True) if 2 <= shape[-1] <= 4]
    for name, shape in () if vectors else shapes.items():
        raise InputError(f"input '{name}' has shape {shape}, but a vector has 2, 3 or 4 components; give it a type")
    return vectors


def _keeps_digits(spec: NodeSpec, element: str, given: Mapping[str, Type | Loose], exact: bool) -> bool:
    """Whether to work in double, because float would round typed numbers or integers and no operand asks for it."""
    dtypes = [_dtype(form) for form in given.values() if not is_weak(form)]
    if ELEMENTS[element].dtype != np.float32 or any(dtype.kind == "f" for dtype in dtypes):
        return False
    variables = {port.variable for port in spec.outputs.values()}
    if not any(variables):  # a comparison
        return any(dtype.itemsize >= 4 for dtype in dtypes)
    gives_numbers = variables <= {"", "Scalar"} or (variables <= {"", "T"} and not ELEMENTS[element].shape)
    return exact and gives_numbers


def own_type(form: Type | Loose, rank: int | None) -> Type:
    """The type of a value on an `any` port of some rank, or of any."""
    if isinstance(form, Type):
        return Type(form.name, form.rank if rank is None else rank)
    rank = len(form.shape) if rank is None else rank
    name = element_named(_dtype(form), form.shape[rank:]) if len(form.shape) >= rank else None
    if not name or name not in ELEMENTS or rank > 4:  # other sizes are never guessed
        raise InputError(f"no {Type('any', min(rank, 4))} type has shape {form.shape} and {form.dtype} numbers")
    return Type(name, rank)


def infer(spec: NodeSpec, linked: Mapping[str, Type], values: Table) -> dict[str, Type]:
    """The types of those generic outputs that can be told before anything runs."""
    if spec.kind is Kind.KERNEL:
        leads = {name: lead(spec, name) for name, port in spec.outputs.items() if port.type.name == "any"}
        known = {name: linked[key] for name, key in leads.items() if key and linked.get(key, ANY).is_numeric}
        return {name: Type(kind.name, spec.outputs[name].type.rank) for name, kind in known.items()}
    generic = [name for name, port in spec.inputs.items() if is_generic(spec, port)]
    # With none of them linked, a script is likely to set one, and may give it any rank.
    if not spec.runs_as or (generic and not linked.keys() & set(generic)):
        return {}
    forms: dict[str, Form] = {}
    try:
        for name, port in spec.inputs.items():
            if name in generic or port.variable:
                data = port.accept(values[name]) if name in values else port.fallback()
                form = linked[name] if name in linked else ANY if data is None else form_of(port.type_of(data), data)
                if isinstance(form, Type) and not form.is_numeric:
                    return {}
                forms[name] = form
        binding = resolve(spec, forms)
    except InputError:
        return {}  # reported when it runs
    return {
        name: Type(binding.element_of(port), binding.rank(spec) if spec.runs_as == "kernel" else port.type.rank)
        for name, port in spec.outputs.items()
        if not binding.loosens(port) and (spec.runs_as == "kernel" or not port.any_rank)
    }


def lead(spec: NodeSpec, output: str) -> str | None:
    """The input whose element type an `any` output of a Kernel node takes: that of its name, or the first `any` one."""
    generic = [name for name, port in spec.inputs.items() if port.type.name == "any"]
    arrays_first = sorted(generic, key=lambda name: not spec.inputs[name].type.rank)
    return output if output in spec.inputs else next(iter(arrays_first), None)


def _scalar(element: Element) -> str:
    name = element_named(element.dtype)
    assert name
    return name


def _other_sizes(spec: NodeSpec, operands: Iterable[Type | Loose]) -> list[str]:
    """A node for vectors or matrices of 2, 3 and 4 takes any size. Warp code may spell each out, and so does not."""
    others = [form for form in operands if isinstance(form, Type) and form.name not in ELEMENTS]
    return [
        kind.name
        for kind in others
        if all(element_named(kind.element.dtype, (n,) * len(kind.element.shape)) in spec.dtypes for n in (2, 3, 4))
    ]


def _lifts(spec: NodeSpec) -> bool:
    """Whether the node is a kernel for numbers that can be applied to each component of a vector."""
    return (
        spec.runs_as == "kernel"
        and [port.variable for port in spec.outputs.values()] == ["T"]
        and not any(ELEMENTS[name].shape for name in spec.dtypes)
        and all(port.any_rank for port in spec.inputs.values() if port.variable == "T")
    )


def _element_shape(
    allowed: list[str], operands: Mapping[str, Type | Loose], ports: Mapping[str, PortSpec]
) -> tuple[int, ...]:
    shapes = list(dict.fromkeys(ELEMENTS[name].shape for name in allowed))
    preferred = []
    for name, form in sorted(operands.items(), key=lambda item: isinstance(item[1], Loose)):
        if isinstance(form, Type):
            preferred.append(form.element.shape)
        elif not ports[name].any_rank:
            preferred.append(form.shape[ports[name].type.rank :])
        elif () not in shapes:
            preferred += [shape for shape in shapes if form.shape[-len(shape) :] == shape]
    return next((shape for shape in preferred if shape and shape in shapes), () if () in shapes else shapes[0])


def _leading(operands: Iterable[Type | Loose]) -> list[Type | Loose]:
    """Those that decide the precision: arrays before single values, and then typed ones before loose ones."""
    weights = {
        form: (bool(form.rank), True) if isinstance(form, Type) else (bool(form.shape), False) for form in operands
    }
    return [form for form, weight in weights.items() if weight == max(weights.values())]


def _dtype(form: Type | Loose) -> np.dtype[Any]:
    if isinstance(form, Type):
        return form.element.dtype
    return _PLAIN[_KINDS[form.dtype.kind]] if is_weak(form) else form.dtype


def is_weak(form: Form) -> bool:
    """Whether it is that of typed numbers, which take the precision of what they meet."""
    return isinstance(form, Loose) and form.written


def _choose(allowed: list[str], shape: tuple[int, ...], operands: Mapping[str, Type | Loose]) -> str:
    """The allowed element of this shape that best holds the operands' numbers."""
    candidates = [name for name in allowed if ELEMENTS[name].shape == shape]
    if not operands:
        return candidates[0]
    kind = max(_KINDS[_dtype(form).kind] for form in operands.values())
    # Integers do not widen floats, as they would in NumPy: an int times a float is a float, not a double.
    alike = [form for form in operands.values() if _KINDS[_dtype(form).kind] == kind]
    deciding = _leading([form for form in alike if not is_weak(form)] or alike)
    dtype = np.result_type(*map(_dtype, deciding))
    spellings = {form.element for form in operands.values() if isinstance(form, Type)}

    def cost(name: str) -> tuple[object, ...]:
        have = ELEMENTS[name].dtype
        if _KINDS[have.kind] != kind:
            return 2, _KINDS[have.kind] < kind, _KINDS[have.kind], have not in _PLAIN
        fits = np.can_cast(dtype, have)
        return not fits, have.itemsize if fits else -have.itemsize, ELEMENTS[name] not in spellings

    return min(candidates, key=cost)


def _passed(spec: NodeSpec, name: str, port: PortSpec, form: Type | Loose, binding: Binding) -> Type:
    """The type in which a generic input reaches the function."""
    element = binding.element_of(port)
    if element == "any":
        with prefixed(f"input '{name}'"):
            own = own_type(form, None if port.any_rank else port.type.rank)
            if own.element.shape and _lifts(spec) and port.any_rank and not binding.by_component:
                raise InputError(f"it takes numbers and vectors, not {own}")
            is_cast = spec.type == "math.cast" and binding.scalar != "float"
            is_finer = is_weak(form) and (is_cast or (own.name, binding.scalar) == ("float", "double"))
            return Type(_WIDER.get(own.name, own.name), own.rank) if is_finer else own
    want = ELEMENTS[element]
    # One number stands for all the components of a vector.
    spreads = port.variable == "T" and element.startswith(("vec", "color")) and not port.type.rank
    if isinstance(form, Loose):
        leading = len(form.shape) - len(want.shape)
        if spreads and form.shape[leading:] != want.shape and (binding.by_component or not form.shape):
            element, leading = binding.scalar, len(form.shape)
        return Type(element, min(max(leading, 0), 4) if port.any_rank else port.type.rank)

    have = form.element
    rank = form.rank if port.any_rank else port.type.rank
    spreads &= not have.shape and (spec.runs_as == "kernel" or not form.rank)
    alike = have == want or (have.shape == want.shape and _KINDS[have.dtype.kind] <= _KINDS[want.dtype.kind])
    if spec.runs_as == "kernel" and have != want:  # it casts one element at a time, and only numbers and vectors
        alike &= not port.type.rank and (not want.shape or _family(element) == _family(form.name))
    if not (alike or spreads) or (rank and rank != form.rank):
        if binding.by_component and port.variable == "T" and have.shape != want.shape:
            raise InputError(f"input '{name}' takes a number or a {element} here, to go with the others, not {form}")
        others = [other for other in spec.dtypes if ELEMENTS[other].shape == have.shape]
        options = [element] if port.variable != "T" or (others and have.shape != want.shape) else spec.dtypes
        takes = [str(Type(option, port.type.rank)) for option in options]
        listed = ", ".join(takes[:8]) + (" and the like" if takes[8:] else "")
        where = " here" if port.variable and len(options) < len(spec.dtypes) else ""
        lifted = " or vectors of them" * (_lifts(spec) and port.variable == "T" and bool(have.shape))
        raise InputError(f"input '{name}' takes {listed}{lifted}{where}, not {form}")
    # A kernel's cast would wrap an integer that does not fit, where the host's refuses it.
    if spec.runs_as == "kernel" and (want.dtype.kind == "f" or np.can_cast(have.dtype, want.dtype) or spreads):
        return Type(form.name, rank)
    return Type(binding.scalar if spreads else element, rank)


def _family(element: str) -> str:
    return "vec" if element.startswith("color") else element[:3]
