"""The values of variables while a kernel is read. It makes the phis, where branches meet and round a loop."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any

from kernelgraph.compiler.kernel.builder import Builder
from kernelgraph.compiler.kernel.ir import Op, UnsupportedError
from kernelgraph.compiler.kernel.values import choose, leaves, mapped, others


class Environment:
    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self._values: dict[Hashable, Any] = {}
        self._before: dict[Hashable, Any] = {}  # what the variables were that this branch has set

    def __getitem__(self, variable: Hashable) -> Any:
        """None if it has not been set."""
        return self._values.get(variable)

    def __setitem__(self, variable: Hashable, value: Any) -> None:
        self._before.setdefault(variable, self._values.get(variable))
        self._values[variable] = value

    def forget(self, variables: Iterable[Hashable]) -> None:
        for variable in variables:
            self._values.pop(variable, None)
            self._before.pop(variable, None)

    def tried(self, action: Callable[[], object]) -> dict[Hashable, Any]:
        """What an action sets. The variables are then put back, also if it raises."""
        outer, self._before = self._before, {}
        try:
            action()
            return {variable: self._values[variable] for variable in self._before}
        finally:
            self._values.update(self._before)
            self._before = outer

    def branch(self, condition: Op, first: Callable[[], object], second: Callable[[], object] | None = None) -> None:
        if (condition := self.builder.resolve(condition)).is_constant:
            if taken := first if condition.data else second:
                taken()
            return
        with self.builder.when(condition):
            one = self.tried(first)
        other: dict[Hashable, Any] = {}
        if second:
            with self.builder.when(~condition):
                other = self.tried(second)
        for variable in one | other:
            before = self[variable]
            self[variable] = choose(condition, one.get(variable, before), other.get(variable, before))

    def loop(self, variables: Iterable[Hashable], body: Callable[[], Op]) -> None:
        """`variables` include all that `body` changes and that outlast an iteration. It says whether to go on."""
        firsts = {variable: self[variable] for variable in variables if self[variable] is not None}

        def bind(values: list[Op]) -> None:
            numbers = iter(values)
            for variable, first in firsts.items():
                self[variable] = mapped(first, lambda _: next(numbers))

        def iteration(carried: list[Op]) -> tuple[Op, list[Op]]:
            again: list[Op] = []

            def run() -> None:
                bind(carried)
                again.append(body())

            changed = self.tried(run)
            if any([*others(changed[variable])] != [*others(first)] for variable, first in firsts.items()):
                raise UnsupportedError("makes a variable another array in a loop")
            return again[0], [leaf for variable in firsts for leaf in leaves(changed[variable])]

        bind(self.builder.loop([leaf for first in firsts.values() for leaf in leaves(first)], iteration))
