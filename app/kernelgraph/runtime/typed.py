"""Giving a definite type to the values on generic ports and in bundles."""

import functools
from collections.abc import Mapping

import numpy as np

from kernelgraph.compiler.graph.plan import Step
from kernelgraph.model import generics
from kernelgraph.model.errors import InputError, prefixed, suggest
from kernelgraph.model.ports import PortSpec
from kernelgraph.model.specs import NodeSpec
from kernelgraph.model.types import DOUBLE, Type
from kernelgraph.runtime.inputs import about
from kernelgraph.runtime.value import Value


def bind(step: Step, inputs: Mapping[str, Value]) -> tuple[generics.Binding, dict[str, Value]]:
    """A library node's types, and its inputs in those."""
    binding = _resolved(step.spec, tuple((name, value.form) for name, value in inputs.items()), step.exact)
    values = dict(inputs)
    for name, kind in binding.inputs.items():
        value = values[name]
        if value.type == kind:
            continue
        if value.dtype.kind == "b" and kind.element.dtype.kind in "iu":
            value = value.as_counts()
        with about(step, name):
            values[name] = value.cast(kind)
    return binding, values


@functools.lru_cache(maxsize=1024)
def _resolved(spec: NodeSpec, forms: tuple[tuple[str, generics.Form], ...], exact: bool) -> generics.Binding:
    return generics.resolve(spec, dict(forms), exact)


def in_common_precision(spec: NodeSpec, inputs: Mapping[str, Value]) -> Mapping[str, Value]:
    """A Kernel node's inputs. Typed numbers on its `any` ports are doubles if the other floats on those are."""
    generic = {name: inputs[name] for name, port in spec.inputs.items() if port.type.name == "any"}
    floats = {name: value for name, value in generic.items() if getattr(value, "dtype", np.dtype(bool)).kind == "f"}
    weak = {name: value for name, value in floats.items() if generics.is_weak(value.form)}
    if not weak or {value.dtype for name, value in floats.items() if name not in weak} != {DOUBLE.element.dtype}:
        return inputs
    return {**inputs, **{name: value.loosened() for name, value in weak.items()}}


def definite(value: Value, declared: Type) -> Value:
    """A value in the declared type or, where that is `any`, in its own."""
    if declared.name == "any":
        form = value.form
        if isinstance(form, str) or value.type.is_bundle:
            raise InputError(f"expected numbers, got {'text' if isinstance(form, str) else f'a {value.type}'}")
        declared = generics.own_type(form, declared.rank)
    return value.converted(declared)


def with_declared_types(bundle: Value, port: PortSpec) -> dict[str, Value]:
    """A bundle's attributes, with those that the port lists in their types."""
    listed = declared_attributes(bundle, port)
    return {name: listed.get(name, value) for name, value in bundle.attributes.items()}


def declared_attributes(bundle: Value, port: PortSpec) -> dict[str, Value]:
    """The attributes that a port lists, each in its type."""
    values = {}
    for name, declared in (port.attributes or {}).items():
        if name in bundle.attributes:
            value = bundle.attributes[name]
        elif declared.optional or (port.optional and not bundle.attributes):
            data = PortSpec(declared.type, optional=True).fallback()
            value = Value(declared.type, data)
        else:
            raise InputError(
                f"the bundle has no attribute '{name}'{suggest(name, bundle.attributes) or '; it is empty'}"
            )
        with prefixed(f"attribute '{name}'"):
            values[name] = definite(value, declared.type)
    return values
