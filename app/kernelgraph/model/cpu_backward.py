"""A library node's `backward` that serves only on the CPU."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class CpuBackward:
    """Quicker than the adjoints of the node's kernels. A GPU runs those, so that its arrays stay there."""

    function: Callable[..., Mapping[str, Any]]

    def __call__(self, *arguments: Any, **inputs: Any) -> Mapping[str, Any]:
        return self.function(*arguments, **inputs)
