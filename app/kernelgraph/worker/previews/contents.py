"""What one output of a node holds that can be shown: its fields, and its geometry if it has points."""

from collections.abc import Mapping
from dataclasses import replace

from kernelgraph.model.digests import digest
from kernelgraph.model.instances import has_copies
from kernelgraph.runtime.value import Value
from kernelgraph.worker.previews.copies import Instances
from kernelgraph.worker.previews.fields import Field, fields_of
from kernelgraph.worker.previews.geometry import Geometry


class Contents:
    def __init__(self, value: Value, siblings: Mapping[str, Value] = {}, is_sketch: bool = False) -> None:
        """An array of points can be coloured by its `siblings`, the node's other outputs. A sketch has less detail."""
        self.value: Value = value
        self.is_sketch = is_sketch
        self.fields: dict[str, Field] = fields_of(value) if value.type.is_bundle else {"": Field.of(value)}
        if siblings.get("colors") is value and str(value.type) in ("vec3[]", "vec4[]"):  # they are not positions
            self.fields[""] = replace(self.fields[""], type=str(value.type).replace("vec", "color"))
        self.by_importance = sorted(self.fields.items(), key=lambda item: item[0] not in ("points", "values"))
        self.geometry: Geometry | Instances | None = None
        self.key = digest(value.key, value.type)
        points = self.fields.get("points" if value.type.is_bundle else "")
        if has_copies(self.fields):
            self.geometry = Instances(self.fields, is_sketch)
        elif points and points.rank and points.is_drawable and _are_points(points, value.type.is_bundle):
            others = {name: Field.of(other) for name, other in siblings.items() if not other.type.is_bundle}
            self.geometry = Geometry(points, self.fields if value.type.is_bundle else others, is_sketch)
            self.key = digest(self.key, [(name, field.key) for name, field in self.geometry.fields.items()])


def _are_points(field: Field, is_named: bool) -> bool:
    return field.is_spatial or (is_named and field.element in [(2,), (3,)])
