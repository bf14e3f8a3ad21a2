// Several iterations of a stencil in one pass over its arrays. A block of rows needs its two neighbours from the
// iteration before, and the last block is the neighbour of the first.
//
// First each slab of blocks takes all the iterations that it can alone, which is a trapezoid. It goes as a wavefront,
// so that the rows in use stay in the cache. Then the triangles between the slabs are filled in.

typedef long long int64;

struct Tiles {
    int64 taken, is_between, slabs, blocks, first, steps;
    void (*kernel)(void*, void*);
    void* bounds;
    char* arguments;  // three sets: for the first iteration of all, for odd ones, and for even ones
    int64 size, chunks_at, counter_at;  // in bytes: of a set, and the places of two of its arguments
};

extern "C" void tile(Tiles& job, void*) {
    char* arguments = (char*)__builtin_alloca_with_align(3 * job.size, 128);
    __builtin_memcpy(arguments, job.arguments, 3 * job.size);
    auto run = [&](int64 step, int64 block) {
        const int64 iteration = job.first + step;
        char* set = arguments + job.size * (iteration ? 2 - iteration % 2 : 0);
        int counter = (block + job.blocks) % job.blocks;
        *(int*)(set + job.chunks_at) = counter + 1, *(int**)(set + job.counter_at) = &counter;
        job.kernel(job.bounds, set);
    };
    for (int64 slab; (slab = __atomic_fetch_add(&job.taken, 1, __ATOMIC_RELAXED)) < job.slabs;) {
        const int64 begin = job.blocks * slab / job.slabs, end = job.blocks * (slab + 1) / job.slabs;
        if (job.is_between) {
            for (int64 step = 1; step < job.steps; ++step)
                for (int64 block = begin - step; block < begin + step; ++block) run(step, block);
        } else {
            for (int64 front = begin; front < end; ++front)
                for (int64 step = 0; step < job.steps && front - step >= begin + step; ++step) run(step, front - step);
        }
    }
}
