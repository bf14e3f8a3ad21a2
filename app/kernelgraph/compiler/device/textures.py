"""The texture that an id stands for. The id is the address of what Warp would pass by value.

A native function cannot return a texture, so each gives an array of one.
"""

# mypy: disable-error-code="empty-body, untyped-decorator"

import warp as wp


@wp.func_native("return wp::array_t<wp::texture1d_t>((wp::texture1d_t*)address, 1);")
def _array1d(address: wp.uint64) -> wp.array[wp.Texture1D]: ...


@wp.func
def texture1d(address: wp.uint64) -> wp.Texture1D:
    return _array1d(address)[0]


@wp.func_native("return wp::array_t<wp::texture2d_t>((wp::texture2d_t*)address, 1);")
def _array2d(address: wp.uint64) -> wp.array[wp.Texture2D]: ...


@wp.func
def texture2d(address: wp.uint64) -> wp.Texture2D:
    return _array2d(address)[0]


@wp.func_native("return wp::array_t<wp::texture3d_t>((wp::texture3d_t*)address, 1);")
def _array3d(address: wp.uint64) -> wp.array[wp.Texture3D]: ...


@wp.func
def texture3d(address: wp.uint64) -> wp.Texture3D:
    return _array3d(address)[0]
