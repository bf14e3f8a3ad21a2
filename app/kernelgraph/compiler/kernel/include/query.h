// One thread's loop over a hash grid, which is Warp's own.

namespace kg {

struct Query {
    wp::hash_grid_query_f query;
    CUDA_CALLABLE Query(uint64 grid, float x, float y, float z, float radius)
        : query(wp::hash_grid_query(grid, wp::vec3(x, y, z), radius)) {}
    CUDA_CALLABLE bool next(int& index, bool& is_mine) { return is_mine = wp::hash_grid_query_next(query, index); }
};

}  // namespace kg
