"""Which port each of a kernel's parameters is."""

from collections.abc import Iterable

from kernelgraph.compiler.reading.sources import Sources


class Arguments:
    """A path is a parameter, or a member of one that is a struct: `x`, `camera.position`.

    `Inputs` and `Outputs` are two structs whose members are the node's ports, so there a path is its own port.
    """

    def __init__(self, sources: Sources, ports: Iterable[str], bundles: Iterable[str]) -> None:
        self.is_plain = sources.arguments is not None
        self.ports = dict(sources.arguments or ()) if self.is_plain else {port: port for port in ports}  # by path
        self.paths = {port: path for path, port in self.ports.items()}
        self.parameters = list(dict.fromkeys(path.partition(".")[0] for path in self.ports))
        self.structs = {path.rsplit(".", k + 1)[0] for path in self.ports for k in range(path.count("."))}
        if not self.is_plain:
            self.parameters = ["inputs", "outputs"]
            self.structs |= {*self.parameters, *bundles}

    def within(self, path: str) -> dict[str, str]:
        """The port at a path and those in it, by what follows it: "" or, for a member, ".position"."""
        return {other[len(path) :]: port for other, port in self.ports.items() if f"{other}.".startswith(f"{path}.")}
