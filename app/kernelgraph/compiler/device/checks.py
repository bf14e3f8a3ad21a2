"""The Warp functions that checked kernels call.

A kernel cannot raise. So a check that fails writes down its site and gives a harmless value, and the host reads the
record after the launch. The record is a static variable, which Warp copies into every module that uses it: helper
functions need no extra argument to reach it. On CUDA its last field is the address of the record that is used in its
place, which the runner owns.
"""

from typing import Any

import warp as wp

_IntegerVector: Any = wp.types.vector(Any, wp.Int)


@wp.func_native(
    """
    #ifdef KG_RECORD
    using kg::record;
    #else
    static wp::int64 record[4];
    #endif
    return (wp::uint64)record;
    """
)
def _record() -> wp.uint64: ...


@wp.func_native(
    """
    wp::int64* fields = (wp::int64*)record;
    if (fields[3]) fields = (wp::int64*)fields[3];
    if (wp::atomic_cas(fields, wp::int64(0), wp::int64(site)) == 0) { fields[1] = index; fields[2] = size; }
    """
)
def _write_first(record: wp.uint64, site: int, index: wp.int64, size: int) -> None: ...


# Volatile, because C++ lets the compiler assume that a loop with no such access ends. It would conclude that an
# endless one must reach a failed check, and report a fault that never happened.
@wp.func_native("return *(volatile wp::int64*)record == 0;")
def _is_clear(record: wp.uint64) -> bool: ...  # type: ignore[empty-body]


# After a fault the count stays where it is, so every loop that shares it ends.
@wp.func_native(
    """
    if (turns == 255 && *(volatile wp::int64*)((wp::uint64*)record)[3] != 0) return false;
    turns = (turns + 1) & 255;
    return true;
    """
)
def _is_lately_clear(record: wp.uint64, turns: wp.ref[int]) -> bool: ...  # type: ignore[empty-body]


@wp.func_native("if (((wp::uint64*)record)[3] != address) ((wp::uint64*)record)[3] = address;")
def _redirect(record: wp.uint64, address: wp.uint64) -> None: ...


@wp.func_native(
    """
    wp::int64* fields = (wp::int64*)record;
    for (int k = 0; k < 3; ++k) { ((wp::int64*)address)[k] = fields[k]; fields[k] = 0; }
    ((wp::uint64*)address)[3] = record;
    """
)
def _move(record: wp.uint64, address: wp.uint64) -> None: ...


@wp.func(inline=False)  # a copy at every check would take long to compile
def _report(site: int, index: wp.int64, size: int) -> None:
    _write_first(_record(), site, index, size)


@wp.func
def fail(site: int) -> None:
    _report(site, wp.int64(0), 0)


@wp.func
def healthy() -> bool:
    return bool(_is_clear(_record()))


@wp.func
def lately_healthy(turns: wp.ref[int]) -> bool:
    return bool(_is_lately_clear(_record(), turns))


@wp.func
def report_to(address: wp.uint64) -> None:
    _redirect(_record(), address)


@wp.func
def take(address: wp.uint64) -> None:
    """Move the record (site, index, size) to where the host can read it, and add where the record itself is.

    An address compiles faster than an array.
    """
    _move(_record(), address)


@wp.func
def index(i: wp.Int, size: int, site: int) -> wp.Int:
    if wp.int64(i) < wp.int64(-size) or wp.int64(i) >= wp.int64(size):
        _report(site, wp.int64(i), size)
        return type(i)(0)
    return i


@wp.func
def item(i: int, size: int, site: int) -> int:
    """An index that does not count from the end."""
    if i < 0 or i >= size:
        _report(site, wp.int64(i), size)
        return 0
    return i


@wp.func
def limit(i: int, size: int, site: int) -> int:
    """One end of a range of indices."""
    if i == size:
        return i
    return int(item(i, size, site))


@wp.func
def corners(mesh: wp.uint64) -> int:
    return int(wp.mesh_get(mesh).indices.shape[0])


@wp.func
def triangles(mesh: wp.uint64) -> int:
    return int(corners(mesh) // 3)


# Warp answers -1 to any index of a grid with no points.
@wp.func_native("auto cells = (const wp::HashGrid*)grid; return cells->point_ids ? cells->num_points : 2147483647;")
def points(grid: wp.uint64) -> int: ...  # type: ignore[empty-body]


@wp.func
def divisor(value: wp.Int, site: int) -> wp.Int:
    if value == type(value)(0):
        fail(site)
        return type(value)(1)
    return value


@wp.func  # type: ignore[no-redef]
def divisor(value: _IntegerVector, site: int) -> Any:  # noqa: F811
    safe = value
    for k in range(len(value)):
        if value[k] == value.dtype(0):
            fail(site)
            safe[k] = value.dtype(1)
    return safe


@wp.func  # type: ignore[no-redef]
def divisor(value: Any, site: int) -> Any:  # noqa: F811
    return value
