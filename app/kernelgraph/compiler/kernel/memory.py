"""Reading and writing what a path or a pointer leads to: a part of a variable, or of an array's element."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernelgraph.compiler.kernel import values
from kernelgraph.compiler.kernel.environment import Environment
from kernelgraph.compiler.kernel.ir import INT, Access, Op, UnsupportedError, apply, cast, constant
from kernelgraph.compiler.kernel.values import Choice, View, leaves, vector

CURSOR = "the length of the log"  # a variable


@dataclass(frozen=True)
class Place:
    root: Hashable  # a variable, or a view with every axis fixed
    steps: tuple[Any, ...] = ()


@dataclass(frozen=True, eq=False)
class Value:
    """A place that cannot be written to."""

    value: Any


class Memory:
    def __init__(self, variables: Environment) -> None:
        self.variables, self.builder = variables, variables.builder

    def follow(self, place: Any, steps: Sequence[Any]) -> Any:
        """Each step is an index, a slice, or a field's name after a dot."""
        if not steps:
            return place
        if isinstance(place, Choice):
            return self.either(place, lambda one: self.follow(one, steps))
        if isinstance(place, Place) and isinstance(place.root, View):
            return Place(place.root, (*place.steps, *steps))
        value = self.read(place)
        if isinstance(value, Choice):
            return self.either(value, lambda one: self.follow(Value(one), steps))
        if isinstance(value, View):
            return self._in_array(value, steps)
        if isinstance(place, Value):
            return self.follow(Value(values.part_of(value, (steps[0],))), steps[1:])
        # Only a struct can hold an array, so there is no need to look at each component.
        count = 1 if isinstance(value, dict) else len(steps)
        return self.follow(Place(place.root, (*place.steps, *steps[:count])), steps[count:])

    def either(self, choice: Choice, action: Callable[[Any], Any]) -> Any:
        """Does something with whichever was chosen."""
        key = object()
        self.variables.branch(
            choice.condition,
            lambda: self.variables.__setitem__(key, action(choice.first)),
            lambda: self.variables.__setitem__(key, action(choice.second)),
        )
        return self.variables[key]

    def _in_array(self, view: View, steps: Sequence[Any]) -> Any:
        if steps[0] == ".shape":
            return self.follow(Value(vector([*view.shape, *[constant(0, INT)] * 4][:4])), steps[1:])
        if steps[0] == ".ndim":
            return Value(constant(len(view.shape), INT))
        if isinstance(steps[0], str):
            raise UnsupportedError(f"uses an array's {steps[0][1:]}")
        count = len(view.shape)
        view, rest = view.indexed(list(steps[:count])), tuple(steps[count:])
        if view.shape:
            return Value(view)
        if view.array is None:
            return Place(view.variable, (() if view.is_cell else view.axes) + rest)
        return Place(view, rest)

    def read(self, place: Any) -> Any:
        if isinstance(place, Choice):
            return self.either(place, self.read)
        if isinstance(place, Value):
            return place.value
        if not isinstance(view := place.root, View):
            return values.part_of(self.variables[place.root], place.steps)
        assert view.array is not None
        loaded = self.builder.load(view.array, _indices(view))
        if self.variables[CURSOR] and self.builder.kernel.parameters[view.array].is_written:
            loaded = [self._logged(number) for number in loaded]
        numbers = iter(loaded)
        return values.part_of(values.filled(view.element, lambda type: cast(next(numbers), type)), place.steps)

    def _logged(self, number: Op) -> Op:
        """The backward pass goes through the code again, when the array no longer holds this."""
        position = self.variables[CURSOR]
        self.variables[CURSOR] = position + 1
        return self.builder.add("record", number.type, [position, number])

    def write(self, place: Any, value: Any, operation: str = "") -> None:
        """With an operation, it is an atomic update whose result is not used."""
        if isinstance(place, Choice):
            self.either(place, lambda one: self.write(one, value, operation))
        elif isinstance(place, Value):
            raise UnsupportedError("writes to a value that is not a variable")
        elif isinstance(view := place.root, View):
            assert view.array is not None
            stored, shape = self.builder.kernel.parameters[view.array].type, view.element.shape
            given = [*_indices(view), *(cast(number, stored) for number in leaves(value))]
            for condition, components in values.positions(np.arange(math.prod(shape)).reshape(shape), place.steps):
                with self.builder.when(condition):
                    access = Access(view.array, tuple(components), operation)
                    self.builder.add("update" if operation else "store", "", given, access)
        else:
            value = combined(operation, self.read(place), value) if operation else value
            self.variables[place.root] = values.with_part(self.variables[place.root], place.steps, value)


def combined(operation: str, old: Any, value: Any) -> Any:
    terms = iter(leaves(value))
    return values.mapped(old, lambda number: apply(operation, number, next(terms)))


def _indices(view: View) -> list[Op]:
    return [axis for axis in view.axes if isinstance(axis, Op)]
