// One thread's loop over a hash grid, which is Warp's own.

namespace kg {

struct Query {
    wp::hash_grid_query_f query;
    CUDA_CALLABLE Query(uint64 grid, float x, float y, float z, float radius)
        : query(wp::hash_grid_query(grid, wp::vec3(x, y, z), radius)) {}
    CUDA_CALLABLE bool next(int& index, bool& is_mine) { return is_mine = wp::hash_grid_query_next(query, index); }
};

// The thread that comes at some place in the grid's order, if there is one for each point.
KG_INLINE int sorted(uint64 id, int place, int threads, bool is_wanted) {
    const wp::HashGrid& grid = *(const wp::HashGrid*)id;
    return is_wanted && grid.point_ids && grid.num_points == threads ? grid.point_ids[place] : place;
}

}  // namespace kg
