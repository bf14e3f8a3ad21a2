"""The errors that users see."""

import difflib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Self

GRAPH_CODE = "graph code"
MEMORY_ADVICE = "make it smaller, or set KERNELGRAPH_MEMORY_GIB to allow more"


class Error(Exception):
    """Anything that Kernelgraph reports, with `node` and `line` where they apply."""

    exit_status = 1
    columns: tuple[int, int] | None = None  # the characters of `source` that are at fault, where that is known

    def __init__(
        self,
        message: str,
        *,
        node: str | None = None,
        line: int | None = None,
        origin: str | None = None,
        source: str | None = None,
        file: str | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.node = node
        self.line = line
        self.origin = origin  # the code that `line` counts in, unless that is the node's own
        self.source = source  # the text of that line
        self.file = file

    def at(self, node: str | None = None, file: str | None = None) -> Self:
        """A copy that names its node or file. Failures are cached without either, since both can be renamed."""
        placed = type(self).__new__(type(self), *self.args)  # once Dask is imported, `copy` would share the attributes
        vars(placed).update(vars(self), node=node or self.node, file=file or self.file)
        return placed

    @property
    def place(self) -> str:
        return f"{self.origin or ''} line {self.line}".strip() if self.line else ""

    @property
    def in_file(self) -> str:
        """The message without the file's name."""
        return str(self).removeprefix(f"{self.file}: ")

    def __str__(self) -> str:
        where = ", ".join(filter(None, [self.node and f"node '{self.node}'", self.place]))
        text = ": ".join(filter(None, [self.file, where, self.message]))
        text = f"{text}\n    {self.source.strip()}" if self.source else text
        return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", " ", text)  # a file must not send codes to the terminal


class InputError(Error):
    """A bad argument, file, graph or value."""

    exit_status = 2


class UnsetError(InputError):
    """An input has neither a link nor a value yet. `brief` says so in a few words."""

    def __init__(self, message: str, brief: str = "unfinished inside") -> None:
        super().__init__(message)
        self.brief = brief


class NodeError(Error):
    """A node failed to compile or to run."""


@contextmanager
def prefixed(subject: str) -> Iterator[None]:
    """Says what an error about a value is about, if `subject` is not empty."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject}: {error.message}" if subject else error.message) from None


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, else a few of them."""
    names = list(known)
    if nearest := difflib.get_close_matches(name, names, n=1):
        return f"; did you mean '{nearest[0]}'?"
    return f"; choose from {', '.join(names[:12])}{', ...' if names[12:] else ''}" if names else ""


def describe(error: BaseException) -> str:
    """A foreign exception in a few words."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    if isinstance(error, MemoryError):
        return f"there is not enough memory{f' ({error})' if str(error) else ''}; {MEMORY_ADVICE}"
    return f"{type(error).__name__}: {error}".removesuffix(": ")
