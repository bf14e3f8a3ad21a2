"""Turns a repeated group that holds a single kernel into that kernel, with `iterations`."""

from kernelgraph.model.ports import Table


def iterated(group: Table, written: set[str]) -> tuple[Table, dict[str, str]] | None:
    """The kernel's keys, and its output for each of the group's. `written` has the arrays that the kernel writes."""
    nodes = group["nodes"]
    inner = [name for name, node in nodes.items() if node["type"] not in ("input", "output")]
    if len(inner) != 1 or (kernel := nodes[inner[0]])["type"] != "kernel" or "iterations" in kernel:
        return None
    sources = {port: link.partition(".")[0] for port, link in kernel.get("links", {}).items()}
    if not group["links"].keys() >= set(sources.values()):
        return None
    outputs, passed = {}, {}
    for name, node in nodes.items():
        if node["type"] == "output":
            source, _, port = node["links"]["value"].partition(".")
            if source != inner[0]:  # an input that is passed on, as one of two swapped buffers is
                port = next((port for port in sources if sources[port] == source and port not in written), "")
                if not port or "[" not in nodes[source]["data"]:
                    return None
                passed[port] = dict[str, Table]()
            outputs[node.get("name", name)] = port
    carry = {port: outputs[source] for port, source in sources.items() if source in outputs}
    # A kernel also carries each output to the input of its name, and a group would not have.
    if any(port not in carry for port in sources if port in written or port in passed):
        return None
    keys = {"iterations": group["repeat"], "links": {port: group["links"][source] for port, source in sources.items()}}
    keys["carry"] = {port: output for port, output in carry.items() if port != output}
    return kernel | keys | {"outputs": kernel.get("outputs", {}) | passed}, outputs
