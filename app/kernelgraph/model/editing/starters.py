"""Kernels to start from, one for each common way of working on data."""

import textwrap
from dataclasses import dataclass

from kernelgraph.model.editing import edits
from kernelgraph.model.graph import Graph
from kernelgraph.model.ports import Table
from kernelgraph.model.specs import Library, spec_of
from kernelgraph.model.types import can_link
from kernelgraph.model.wiring import Wiring


@dataclass(frozen=True)
class Starter:
    name: str  # for a new node
    doc: str
    node: Table


def _kernel(body: str, **keys: object) -> Table:
    body = textwrap.indent(textwrap.dedent(body).strip(), "    ")
    return {"type": "kernel", **keys, "code": f"@wp.kernel\ndef compute(inputs: Inputs, outputs: Outputs):\n{body}\n"}


_SHARE = {"type": "float", "soft_min": 0, "soft_max": 1}
STARTERS = {
    "Per point": Starter(
        "deform",
        "Moves each point of some geometry. All else that it has passes through.",
        _kernel(
            """
            i = wp.tid()
            p = inputs.geo.points[i]
            lift = inputs.amount * wp.sin(inputs.frequency * p.x)
            outputs.geo.points[i] = p + wp.vec3(0.0, lift, 0.0)
            """,
            dim="geo.points",
            inputs={
                "geo": {"type": "bundle", "attributes": {"points": "vec3[]"}},
                "amount": _SHARE,
                "frequency": {"type": "float", "soft_min": 0, "soft_max": 20},
            },
            outputs={"geo": "bundle"},
            values={"amount": 0.2, "frequency": 6.0},
        ),
    ),
    "Image filter": Starter(
        "filter",
        "Changes each pixel of a colour image.",
        _kernel(
            """
            row, column = wp.tid()
            color = inputs.image[row, column]
            grey = wp.dot(color, wp.vec3(0.2126, 0.7152, 0.0722))
            outputs.image[row, column] = wp.lerp(color, wp.vec3(grey), inputs.amount)
            """,
            dim="image",
            inputs={"image": "color3[,]", "amount": _SHARE},
            outputs={"image": "color3[,]"},
            values={"amount": 0.8},
        ),
    ),
    "Stencil": Starter(
        "stencil",
        "Updates each cell of a grid from the four beside it. Iterations repeats that.",
        _kernel(
            """
            i, j = wp.tid()
            field = inputs.field
            # At the border, a cell stands in for its missing neighbour.
            up = field[wp.max(i - 1, 0), j]
            down = field[wp.min(i + 1, field.shape[0] - 1), j]
            left = field[i, wp.max(j - 1, 0)]
            right = field[i, wp.min(j + 1, field.shape[1] - 1)]
            mean = 0.25 * (up + down + left + right)
            outputs.field[i, j] = wp.lerp(field[i, j], mean, inputs.rate)
            """,
            dim="field",
            inputs={"field": "float[,]", "rate": _SHARE},
            outputs={"field": "float[,]"},
            values={"rate": 0.5},
        ),
    ),
    "Neighbours": Starter(
        "neighbours",
        "Visits the points near each point. Link a Hash Grid of the same points.",
        _kernel(
            """
            i = wp.tid()
            p = inputs.points[i]
            count = int(0)
            # The grid also gives points that are a little further away.
            for other in wp.hash_grid_query(inputs.grid, p, inputs.radius):
                if other != i and wp.length(inputs.points[other] - p) < inputs.radius:
                    count += 1
            outputs.count[i] = count
            """,
            dim="points",
            inputs={"points": "vec3[]", "grid": "hashgrid", "radius": _SHARE | {"min": 0}},
            outputs={"count": "int[]"},
            values={"radius": 0.1},
        ),
    ),
    "Particles": Starter(
        "move",
        "Moves points that fall and bounce, by one frame. Put it in a loop with a Feedback node.",
        _kernel(
            """
            i = wp.tid()
            v = inputs.gravity * inputs.dt
            if inputs.geo.velocities.shape[0] > 0:  # there may be none on the first frame
                v += inputs.geo.velocities[i]
            p = inputs.geo.points[i] + v * inputs.dt
            if p.y < inputs.floor:
                p.y = inputs.floor
                v.y = inputs.bounce * wp.abs(v.y)
            outputs.geo.points[i] = p
            outputs.geo.velocities[i] = v
            """,
            dim="geo.points",
            inputs={
                "geo": {
                    "type": "bundle",
                    "attributes": {"points": "vec3[]", "velocities": {"type": "vec3[]", "optional": True}},
                },
                "gravity": "vec3",
                "floor": {"type": "float", "soft_min": -5, "soft_max": 5},
                "bounce": _SHARE,
                "dt": {"type": "float", "min": 0, "soft_max": 0.1, "doc": "In seconds. A Time node gives 1 / fps."},
            },
            outputs={"geo": {"type": "bundle", "attributes": {"velocities": {"type": "vec3[]", "shape": "kernel"}}}},
            values={"gravity": [0.0, -9.8, 0.0], "floor": -1.0, "bounce": 0.7, "dt": 0.0167},
        ),
    ),
    "Reduction": Starter(
        "total",
        "Adds up an array into one number, which can feed any single value.",
        _kernel(
            """
            i = wp.tid()
            wp.atomic_add(outputs.total, 0, inputs.x[i])
            """,
            dim="x",
            inputs={"x": "float[]"},
            outputs={"total": {"type": "float[]", "shape": [1]}},
        ),
    ),
}


def apply(graph: Graph, name: str, starter: Starter, library: Library) -> Graph:
    """Replace a kernel with a starter. Each link moves to the first new port that suits it, or else is dropped."""
    wiring, spec = Wiring(graph, library), spec_of(starter.node, {})
    links: dict[str, str] = {}
    for source in wiring.links[name].values():
        kind = wiring.output_type(source)
        if suits := [key for key, port in spec.inputs.items() if key not in links and can_link(kind, port.type)]:
            links[suits[0]] = ".".join(source)
    ((output, port),) = spec.outputs.items()
    old = wiring.specs[name].outputs
    suited = next((key for key in old if can_link(port.type, old[key].known)), next(iter(old), None))
    graph = edits.redirect(graph, {}, {(name, key): output if key == suited else None for key in old})
    cleared = dict.fromkeys(
        ["values", "keys", "code_file", "kernel", "block_dim", "iterations", "iteration_input", "carry", "fit"]
    )
    return edits.set_keys(graph, name, **cleared | starter.node | {"links": links})
