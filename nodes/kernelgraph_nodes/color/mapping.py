"""Numbers turned into colours, and colours turned between sRGB and linear light."""

from typing import Annotated, TypeAlias

import warp as wp

from kernelgraph import Port, T, node
from kernelgraph_nodes.color.tables import STOPS

Color: TypeAlias = Annotated[wp.vec3, Port(type="color3")]


@node("color.map", title="Color Map", synonyms=["colormap", "colour map", "palette", "lut", "false colour"])
def color_map(
    x: Annotated[float, Port("The values to show.")],
    low: Annotated[float, Port("The value that gets the first colour.", soft_min=-1, soft_max=1)] = 0.0,
    high: Annotated[float, Port("The value that gets the last colour.", soft_min=-1, soft_max=1)] = 1.0,
    map: Annotated[
        str, Port("Diverging is blue, white, red. Bourke is blue, cyan, green, yellow, red.", choices=list(STOPS))
    ] = "viridis",
) -> Color:
    """Show values as the sRGB colours of a standard map.

    Values beyond low and high get the colour at that end, and NaN is black. Swap low and high to reverse the map.
    """
    t = wp.where(x == low, 0.0, (x - low) / (high - low))  # a flat field's own range would give 0 / 0
    if wp.isnan(t):
        return wp.vec3(0.0)
    stops = wp.static(STOPS[map])
    place = wp.clamp(t, 0.0, 1.0) * float(len(stops) - 1)
    below = wp.min(int(place), len(stops) - 2)
    return wp.lerp(stops[below], stops[below + 1], place - float(below))


@node("color.ramp", title="Color Ramp", synonyms=["colour ramp", "gradient", "palette"])
def ramp(
    x: Annotated[float, Port("The values to show.", soft_min=0, soft_max=1)],
    positions: Annotated[wp.array[float], Port("The value at each stop, in any order.")] = (0.0, 1.0),
    colors: Annotated[wp.array[wp.vec3], Port("The colour of each stop.", type="color3[]")] = (
        (0.0, 0.0, 0.0),
        (1.0, 1.0, 1.0),
    ),
) -> Color:
    """Show values as colours of your own, blended linearly between stops.

    Values beyond the stops get the colour at that end, and NaN is black. Two stops in one place make a sharp edge.
    """
    assert len(positions) == len(colors), "'positions' and 'colors' differ in length; give each stop one of each"
    assert len(positions) > 0, "the ramp has no stops; add one to 'positions' and 'colors'"
    below = wp.int32(-1)
    above = wp.int32(-1)
    low = float(-wp.inf)
    high = float(wp.inf)
    for stop in range(len(positions)):
        position = positions[stop]
        if position <= x and position >= low:
            below = stop
            low = position
        if position > x and position < high:
            above = stop
            high = position
    if below < 0 and above < 0:
        return wp.vec3(0.0)
    if below < 0 or above < 0:
        return colors[wp.max(below, above)]
    return wp.lerp(colors[below], colors[above], (x - low) / (high - low))


def decoded(value: float) -> float:
    if value <= 0.04045:
        return value / 12.92
    return wp.pow((value + 0.055) / 1.055, 2.4)


def encoded(value: float) -> float:
    if value <= 0.0031308:
        return value * 12.92
    return 1.055 * (wp.pow(value, 1.0 / 2.4) - 1.0) + 1.0  # in this form, white stays exactly 1


def with_rgb(color: T, red: float, green: float, blue: float) -> T:
    if wp.static(T is wp.vec4):
        return T(red, green, blue, color[3])
    else:
        return T(red, green, blue)


@node("color.srgb_to_linear", title="sRGB to Linear", dtypes=["color3", "color4"], synonyms=["gamma", "decode"])
def srgb_to_linear(color: Annotated[T, Port("sRGB colours or greys, as picture files hold them.")]) -> T:
    """Colours as amounts of light, in which they blend and blur truly. Alpha is untouched."""
    return with_rgb(color, decoded(color[0]), decoded(color[1]), decoded(color[2]))


@node("color.linear_to_srgb", title="Linear to sRGB", dtypes=["color3", "color4"], synonyms=["gamma", "encode"])
def linear_to_srgb(
    color: Annotated[T, Port("Colours or greys in linear light.")],
) -> Annotated[T, Port(encoding="srgb")]:
    """Amounts of light as sRGB colours, for a screen or a picture file. Alpha is untouched."""
    return with_rgb(color, encoded(color[0]), encoded(color[1]), encoded(color[2]))
