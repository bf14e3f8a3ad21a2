"""What a script does besides launching kernels. Each script gets a copy of the definitions that it uses."""

# mypy: allow-untyped-defs, allow-untyped-calls

import argparse
import itertools  # noqa: F401 (the frame loop uses it)
import tomllib
import zipfile
from pathlib import Path

import numpy as np
import warp as wp

from kernelgraph.model.interpolation import Curve  # noqa: F401 (inputs with keys use it)
from kernelgraph.runtime.launching.orientation import Shells


def as_view(array, dtype, shape):
    """The same memory with another element type or shape."""
    return wp.array(ptr=array.ptr, dtype=dtype, shape=shape, device=array.device)


def check_limits(about, value, low=None, high=None, choices=()):
    if choices and value not in choices:
        raise ValueError(f"{about}: {value} is not allowed; choose from {', '.join(map(str, choices))}")
    if low is not None and not np.all(value >= low):
        raise ValueError(f"{about}: {np.min(value)!s} is below the minimum, {low}")
    if high is not None and not np.all(value <= high):
        raise ValueError(f"{about}: {np.max(value)!s} is above the maximum, {high}")


def fail(numbers, *problems):
    """Stops with the first problem whose number is not negative."""
    for number, problem in zip(numbers, problems, strict=True):
        if not number < 0:
            raise ValueError(problem.replace("{}", f"{number:g}"))


def check_finite(points):
    if not np.isfinite(points.numpy()).all():
        raise ValueError("some points of a mesh or a hash grid are NaN or infinite")


def build_hash_grid(points, cell_size, dimensions=(0, 0, 0), previous=None):
    """By default it has as many cells as the points span, up to 128 along an axis."""
    check_finite(points)
    if not 0 < cell_size < np.inf:
        raise ValueError(f"the cell size of a hash grid must be above 0, not {cell_size}")
    spans = np.ptp(points.numpy().astype(float), axis=0) / float(cell_size) if points.size else np.zeros(3)
    fitting = [min(1 << int(span + 3).bit_length(), 128) for span in spans]
    cells = [int(given) or own for given, own in zip(dimensions, fitting, strict=True)]
    grid = previous if previous and previous.cells == cells else wp.HashGrid(*cells)
    grid.cells = cells
    grid.build(points, float(cell_size))
    return grid


def build_mesh(points, triangles, velocities=None, winding=False, previous=None):
    """A mesh of its own copies of the arrays. If only the points have moved, the previous one is refitted."""
    check_finite(points)
    indices = triangles.numpy().ravel()
    if not indices.size:  # Warp's queries need a triangle, so this one is out of their reach
        points, indices = wp.full(1, wp.vec3(1e18)), np.zeros(3, np.int32)
    if not 0 <= indices.min() <= indices.max() < len(points):
        raise ValueError(f"a triangle uses a point that the mesh lacks; it has {len(points)}")
    if velocities is None or velocities.shape != points.shape:
        velocities = wp.zeros_like(points)
    if previous and previous.points.shape == points.shape and np.array_equal(previous.indices.numpy(), indices):
        wp.copy(previous.points, points)
        wp.copy(previous.velocities, velocities)
        previous.refit()
        return previous
    own_indices = wp.array(indices, dtype=int)
    own_indices.grad = wp.zeros_like(own_indices)
    return wp.Mesh(wp.clone(points), own_indices, wp.clone(velocities), support_winding_number=winding)


def orient(mesh, winding=False):
    """If some of a solid's triangles face inwards, signed queries get a copy of the mesh with those turned over."""
    points, triangles = mesh.points.numpy(), mesh.indices.numpy().reshape(-1, 3)
    if not hasattr(mesh, "shells"):
        mesh.shells, mesh.inward, mesh.outward = Shells(points, triangles), np.zeros(len(triangles), bool), None
    inward = mesh.shells.inward(points, allow_holes=winding)
    if not np.array_equal(inward, mesh.inward):
        turned = wp.array(np.where(inward[:, None], triangles[:, [1, 0, 2]], triangles).ravel(), dtype=int)
        mesh.inward, mesh.outward = inward, wp.Mesh(mesh.points, turned, mesh.velocities, winding)
        mesh.indices.grad[:2].assign(np.array([mesh.outward.id], np.uint64).view(np.int32))
    elif mesh.outward:
        mesh.outward.refit()


def components(links, count):
    """For each node of a graph, the lowest node that it is connected to."""
    labels = np.arange(count)
    while ((a := labels[links[0]]) != (b := labels[links[1]])).any():
        np.minimum.at(labels, np.maximum(a, b), np.minimum(a, b))
        while ((higher := labels[labels]) != labels).any():
            labels = higher
    return labels


def build_volume(values, origin, voxel_size, background):
    if not 0 < voxel_size < np.inf:
        raise ValueError(f"the voxel size of a volume must be above 0, not {voxel_size}")
    if not values.size:
        values = np.full((1, 1, 1, *values.shape[3:]), background)
    outside = (float(background),) * 3 if values.ndim == 4 else float(background)
    return wp.Volume.load_from_numpy(values.astype(np.float32), tuple(map(float, origin)), float(voxel_size), outside)


def build_bvh(lowers, uppers, groups=None):
    if not lowers.size:  # Warp's queries need a box, so this one is out of their reach
        return wp.Bvh(wp.full(1, wp.vec3(1e18)), wp.full(1, wp.vec3(1e18)))
    return wp.Bvh(wp.clone(lowers), wp.clone(uppers), groups=wp.clone(groups) if groups and groups.size else None)


def build_texture(texels, rank, filter_mode, address_mode, is_normalized):
    """The texels are [w, v, u, channel], with one of each along the axes that the texture lacks."""
    texels = texels if texels.size else np.zeros((1, 1, 1, 4))
    return getattr(wp, f"Texture{rank}D")(
        wp.array(texels.reshape(texels.shape[3 - rank :]), dtype=float),
        filter_mode=int(filter_mode),
        address_mode=int(address_mode),
        normalized_coords=bool(is_normalized),
    )


def parse_value(text):
    """TOML, plain text, or @FILE for an array in a .npy file or a bundle in a .npz file."""
    if text.startswith("@"):
        if not text.lower().endswith((".npy", ".npz")):
            raise ValueError("this script reads only .npy and .npz files")
        data = np.load(text[1:])
        return data if isinstance(data, np.ndarray) else dict(data)
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except ValueError:
        return float(text) if text.replace(".", "", 1).lstrip("+-").isdigit() else text


def in_form_of(default, value):
    """A new value for an input. It must have the shape of the default, and takes its type."""
    if isinstance(default, dict):
        if not isinstance(value, dict) or value.keys() != default.keys():
            raise ValueError(f"expected a bundle of {', '.join(default)}")
        return {name: in_form_of(default[name], value[name]) for name in default}
    value, default = np.asarray(value), np.asarray(default)
    if value.shape != default.shape and value.shape != (1, *default.shape):
        raise ValueError(f"expected shape {default.shape}, got {value.shape}; export the graph again with this --set")
    if value.dtype.kind not in {"f": "biuf", "i": "iu", "u": "iu"}.get(default.dtype.kind, default.dtype.kind):
        raise ValueError(f"expected {default.dtype}, got {'text' if value.dtype.kind == 'U' else value.dtype}")
    converted = value if value.dtype.kind == "U" else value.astype(default.dtype)
    if default.dtype.kind in "iu" and (converted != value).any():
        raise ValueError(f"this does not fit {default.dtype}")
    return converted.reshape(default.shape)[()]


def save(folder, results, sources):
    """Each array as NAME.npy, and each bundle as NAME.npz."""
    files = {name: folder / (name + (".npz" if isinstance(data, dict) else ".npy")) for name, data in results.items()}
    for file in files.values():
        if file.exists() and any(map(file.samefile, sources)):
            raise ValueError(f"--out would replace {file}, which this script reads; write somewhere else")
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in results.items():
        if not isinstance(data, dict):
            np.save(files[name], data)
            continue
        with zipfile.ZipFile(files[name], "w") as archive:
            for attribute, array in data.items():
                with archive.open(f"{attribute}.npy", "w", force_zip64=True) as member:
                    np.save(member, array)


def to_numpy(data):
    if isinstance(data, dict):
        return {name: to_numpy(item) for name, item in data.items()}
    return data.numpy() if isinstance(data, wp.array) else np.asarray(data)


def main(simulate, inputs, fixed, frames, device="auto", sources=(), keyed=()):
    parser = argparse.ArgumentParser(epilog=f"inputs: {', '.join(inputs) or 'none'}")
    parser.add_argument("--frames", type=int, default=frames, metavar="N", help=f"run this many frames ({frames})")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="a TOML value, or @FILE")
    parser.add_argument("--device", default=device, metavar="auto|cpu|cuda[:N]")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="write the last frame's results here")
    options = parser.parse_args()
    if options.frames < 1:
        parser.error("--frames must be at least 1")

    inputs, sources = dict(inputs), list(sources)
    for setting in options.set:
        name, _, text = (part.strip() for part in setting.partition("="))
        sources += [Path(text[1:])] if text.startswith("@") else []
        try:
            if name in keyed:  # every key takes the value
                inputs[name] = np.full_like(inputs[name], in_form_of(inputs[name][0], parse_value(text)))
            elif name in inputs:
                inputs[name] = in_form_of(inputs[name], parse_value(text))
            elif name not in fixed:
                raise ValueError(f"no such input; choose from {', '.join(inputs)}, or export again with this --set")
            elif np.any(in_form_of(fixed[name], parse_value(text)) != fixed[name]):
                raise ValueError(f"it is fixed at {fixed[name]}; export the graph again with this --set")
        except (ValueError, OSError, EOFError, zipfile.BadZipFile) as error:
            parser.error(f"--set {setting}: {error}")

    wp.config.log_level = wp.LOG_WARNING
    try:
        wp.set_device(wp.get_preferred_device() if options.device == "auto" else options.device)
        run = simulate(inputs)
        for _ in range(options.frames):
            results = next(run)
        save(options.out, to_numpy(results), sources)
    except (ValueError, OSError) as error:
        parser.exit(2, f"{parser.prog}: {error}\n")
