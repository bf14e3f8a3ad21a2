// Filling one of Warp's hash grids by a counting sort. Each cell has its points in their own order, as Warp's sort gives.

struct Grid {
    const float* points;
    int *point_cells, *point_ids, *cell_starts, *cell_ends;
    int64 count, sizes[3];
};

extern "C" void sort_points(const Grid& grid, float inverse_width) {
    const int cells = grid.sizes[0] * grid.sizes[1] * grid.sizes[2];
    __builtin_memset(grid.cell_ends, 0, cells * sizeof(int));
    for (int64 point = 0; point < grid.count; ++point) {
        int cell = 0;
        for (int axis = 2; axis >= 0; --axis) {
            const float x = __builtin_floorf(grid.points[3 * point + axis] * inverse_width);
            const int size = grid.sizes[axis], at = x >= 0x1p31f ? 2147483646 : x > -0x1p31f ? int(x) : x < 0 ? -2147483647 - 1 : 0;
            cell = cell * size + (size & (size - 1) ? (at % size + size) % size : at & (size - 1));
        }
        ++grid.cell_ends[grid.point_cells[point] = cell];
    }
    for (int cell = 0, start = 0; cell < cells; ++cell) {
        const int count = grid.cell_ends[cell];
        grid.cell_starts[cell] = grid.cell_ends[cell] = start, start += count;
    }
    // Queries of a grid with no groups do not read `point_cells`, so it is left in the points' order.
    for (int point = 0; point < grid.count; ++point) grid.point_ids[grid.cell_ends[grid.point_cells[point]]++] = point;
}
