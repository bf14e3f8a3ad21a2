"""Warp code for random numbers and directions, and for how much light a surface sends each way."""

# mypy: disable-error-code="call-arg"
# (Warp gives its structs their constructors.)
import warp as wp


def swapped(x: wp.uint32, mask: wp.uint32, shift: wp.uint32) -> wp.uint32:
    return ((x >> shift) & mask) | ((x & mask) << shift)


def bits_reversed(x: wp.uint32) -> wp.uint32:
    pairs = swapped(swapped(x, wp.uint32(0x55555555), wp.uint32(1)), wp.uint32(0x33333333), wp.uint32(2))
    halves = swapped(swapped(pairs, wp.uint32(0x0F0F0F0F), wp.uint32(4)), wp.uint32(0x00FF00FF), wp.uint32(8))
    return swapped(halves, wp.uint32(0x0000FFFF), wp.uint32(16))


def scrambled(bits: wp.uint32, seed: wp.uint32) -> wp.uint32:
    """Owen's scrambling of a number that is given with its bits reversed. Each bit affects only the later ones."""
    x = ((bits ^ (bits * wp.uint32(0x3D20ADEA))) + seed) * ((seed >> wp.uint32(16)) | wp.uint32(1))
    x = x ^ (x * wp.uint32(0x05526C56))
    return bits_reversed(x ^ (x * wp.uint32(0x53A22864)))


def draw(pixel: int, sample: int, use: int) -> wp.vec2:
    """A point of Sobol's sequence in the unit square, shuffled and scrambled afresh for each pixel and each use."""
    seed = wp.rand_init(use, pixel)
    x = scrambled(bits_reversed(wp.uint32(sample)), seed)
    y = x ^ ((x >> wp.uint32(1)) & wp.uint32(0x55555555))
    y = y ^ ((y >> wp.uint32(2)) & wp.uint32(0x33333333))
    y = y ^ ((y >> wp.uint32(4)) & wp.uint32(0x0F0F0F0F))
    y = y ^ ((y >> wp.uint32(8)) & wp.uint32(0x00FF00FF))
    y = y ^ (y >> wp.uint32(16))
    u = scrambled(x, wp.rand_init(1, int(seed >> wp.uint32(1)))) >> wp.uint32(8)
    v = scrambled(y, wp.rand_init(2, int(seed >> wp.uint32(1)))) >> wp.uint32(8)
    return wp.vec2(float(int(u)), float(int(v))) / 16777216.0


def on_disk(random: wp.vec2) -> wp.vec3:
    radius, angle = wp.sqrt(random[0]), wp.tau * random[1]
    return wp.vec3(radius * wp.cos(angle), radius * wp.sin(angle), 0.0)


def at_height(z: float, turn: float) -> wp.vec3:
    """A point on the unit sphere."""
    return on_disk(wp.vec2(wp.max(1.0 - z * z, 0.0), turn)) + wp.vec3(0.0, 0.0, z)


def basis(z: wp.vec3) -> wp.mat33:
    """Three perpendicular rows, the last of which is the given unit vector."""
    sign = wp.where(z[2] < 0.0, -1.0, 1.0)
    a = -1.0 / (sign + z[2])
    b = z[0] * z[1] * a
    return wp.mat33(
        1.0 + sign * z[0] * z[0] * a, sign * b, -sign * z[0], b, sign + z[1] * z[1] * a, -z[1], z[0], z[1], z[2]
    )


@wp.struct
class Material:
    """A diffuse lobe and a GGX lobe, which lose light only by their colours. Directions have the normal as z."""

    diffuse: wp.vec3
    specular: wp.vec3
    chance: float  # of following the specular lobe
    width: float  # GGX's alpha
    view: wp.vec3


def material_of(color: wp.vec3, roughness: float, metal: float, view: wp.vec3) -> Material:
    slant = 1.0 - view[2]
    grazing = slant * slant * slant * slant * slant * (1.0 - roughness)
    coat = (0.04 + 0.96 * grazing) * (1.0 - roughness * roughness * roughness * roughness)
    diffuse = color * ((1.0 - metal) * (1.0 - coat))
    specular = wp.lerp(wp.vec3(coat), wp.lerp(color, wp.vec3(1.0), grazing), metal)
    chance = wp.max(specular) / wp.max(wp.max(specular) + wp.max(diffuse), 1.0e-12)
    return Material(diffuse, specular, chance, wp.max(roughness * roughness, 0.002), view)


def ggx_density(material: Material, way: wp.vec3) -> float:
    """Of the directions that are mirrored in the visible microfacets."""
    half, square, z = wp.normalize(material.view + way), material.width * material.width, material.view[2]
    spread = half[0] * half[0] + half[1] * half[1] + square * half[2] * half[2]
    density = square / (2.0 * wp.pi * spread * spread * (z + wp.sqrt(square + (1.0 - square) * z * z)))
    return wp.where(half[2] > 0.0, density, 0.0)


def reflected(material: Material, way: wp.vec3) -> wp.vec4:
    """The share of the light from a direction that reaches the viewer, and its density among those `bounced`."""
    if way[2] <= 0.0:
        return wp.vec4()
    # What the microfacets would send into the surface is folded back out, so rough metal does not darken.
    glossy = ggx_density(material, way) + ggx_density(material, wp.vec3(way[0], way[1], -way[2]))
    matte = way[2] / wp.pi
    color = material.diffuse * matte + material.specular * glossy
    return wp.vec4(color[0], color[1], color[2], wp.lerp(matte, glossy, material.chance))


def bounced(material: Material, random: wp.vec2) -> wp.vec3:
    if random[0] >= material.chance:
        return at_height(wp.sqrt((1.0 - random[0]) / (1.0 - material.chance)), random[1])
    stretch = wp.vec3(material.width, material.width, 1.0)
    view = wp.normalize(wp.cw_mul(material.view, stretch))
    on_cap = at_height(1.0 - random[0] / material.chance * (1.0 + view[2]), random[1])
    half = wp.normalize(wp.cw_mul(on_cap + view, stretch))
    way = half * (2.0 * wp.dot(material.view, half)) - material.view
    return wp.vec3(way[0], way[1], wp.abs(way[2]))


def balanced(density: float, other: float) -> float:
    """The weight of one of two ways to sample the same light, by the power heuristic."""
    ratio = other / density
    return 1.0 / (1.0 + ratio * ratio)
