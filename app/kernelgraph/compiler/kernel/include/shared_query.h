// A loop over a hash grid whose lanes share their candidates.
//
// It visits the union of the lanes' cells in Warp's order, with a mask of the lanes that each cell belongs to. So each
// lane meets just the points that Warp's own query gives it, in the same order.

namespace kg {

KG_INLINE Mask sorted_lanes(uint64 id, int column, int threads) {
    const wp::HashGrid& grid = *(const wp::HashGrid*)id;
    return grid.point_ids && grid.num_points == threads ? load<1, 1>(grid.point_ids + column).parts[0] : column + LANES;
}

struct Cells {
    static constexpr int NONE = 2147483647;  // Warp keeps every cell's coordinates below this
    const wp::HashGrid& grid;
    Mask starts[3], ends[3], lanes[4];  // along x, y and z. The lanes at the present cell, row and layer, and all.
    int at[3], wrapped[3], last[3];

    static Mask coordinate(V<float> x) {
        x = floor(x);
        Mask inside = cast<int32>(abs(x) < 0x1p31f ? x : V<float>(0));
        return x >= 0x1p31f ? Mask(NONE - 1) : x <= -0x1p31f ? Mask(-NONE - 1) : inside;
    }
    int size(int axis) const { return axis == 0 ? grid.dim_x : axis == 1 ? grid.dim_y : grid.dim_z; }

    // Goes to the first coordinate from `least` on that some lane has.
    WP_FORCEINLINE bool seek(int axis, int least) {
        Mask next = lanes[axis + 1] & (ends[axis] >= least) ? max(starts[axis], Mask(least)) : Mask(NONE);
        if ((at[axis] = __builtin_reduce_min(next)) == NONE) return false;
        lanes[axis] = next == at[axis];
        const int count = size(axis);
        wrapped[axis] = count & (count - 1) ? (at[axis] % count + count) % count : at[axis] & (count - 1);
        return true;
    }
    WP_FORCEINLINE bool step(int axis) {
        if (at[axis] == last[axis]) return false;
        const int next = at[axis] + 1;
        lanes[axis] = lanes[axis + 1] & (starts[axis] <= next) & (ends[axis] >= next);
        if (KG_RARELY(!any(lanes[axis]))) return seek(axis, next);
        at[axis] = next, wrapped[axis] = wrapped[axis] + 1 == size(axis) ? 0 : wrapped[axis] + 1;
        return true;
    }
    WP_FORCEINLINE void begin(int axis) {
        last[axis] = __builtin_reduce_max(lanes[axis + 1] ? ends[axis] : Mask(-NONE - 1));
        seek(axis, -NONE - 1);
    }
    WP_FORCEINLINE bool advance() {
        if (step(0)) return true;
        if (!step(1)) {
            if (!step(2)) return false;
            begin(1);
        }
        begin(0);
        return true;
    }
    int cell() const { return (wrapped[2] * grid.dim_y + wrapped[1]) * grid.dim_x + wrapped[0]; }
};

struct SharedQuery {
    static constexpr int BATCH = 64;
    struct Batch {
        Cells cells;
        bool has_more;
        int starts[BATCH], ends[BATCH];
        Mask lanes[BATCH];

        Batch(uint64 id) : cells{*(const wp::HashGrid*)id} {}

        // Lists the next cells that hold points, so that the loop over candidates stays short.
        __attribute__((noinline)) int fill() {
            int count = 0;
            for (; has_more && count < BATCH; has_more = cells.advance()) {
                const int cell = cells.cell();
                starts[count] = cells.grid.cell_starts[cell], ends[count] = cells.grid.cell_ends[cell];
                lanes[count] = cells.lanes[0];
                count += starts[count] < ends[count];
            }
            return count;
        }
    };
    Batch& batch;
    const int* ids;
    int place = 0, end = 0, cell = 0, count = 0;
    Mask lanes = 0;

    WP_FORCEINLINE SharedQuery(Batch& batch, V<float> x, V<float> y, V<float> z, V<float> radius, Mask live)
        : batch(batch), ids(batch.cells.grid.point_ids) {
        Cells& cells = batch.cells;
        const V<float> position[3] = {x, y, z};
        if (!(batch.has_more = cells.grid.point_cells)) return;
        cells.lanes[3] = live;
        _Pragma("unroll") for (int axis = 2; axis >= 0; --axis) {
            const Mask start = Cells::coordinate((position[axis] - radius) * cells.grid.cell_width_inv);
            const Mask stop = max(start, Cells::coordinate((position[axis] + radius) * cells.grid.cell_width_inv));
            // No cell is visited twice.
            cells.starts[axis] = start;
            cells.ends[axis] = start + cast<int32>(min(cast<uint32>(stop - start), V<uint32>(cells.size(axis) - 1)));
            cells.begin(axis);
        }
    }
    WP_FORCEINLINE bool next(int& index, Mask& is_mine) {
        if (place == end) {
            if (KG_RARELY(cell == count) && (cell = 0, !(count = batch.fill()))) return is_mine = 0, false;
            place = batch.starts[cell], end = batch.ends[cell], lanes = batch.lanes[cell++];
        }
        index = ids[place++], is_mine = lanes;
        return true;
    }
};

}  // namespace kg
