// The bodies of parallel loops: a chunk of a launch, a slab of time tiles, and a block of a new array.

struct Kernel {
    void (*entry)(void*, void*);
    void* bounds;
    char* arguments;
    int64 size, chunks_at, counter_at, stride_at;  // in bytes: of the arguments, and the places of three of them

    // `own` is this thread's copy of the arguments.
    void run(char* own, int chunk) const {
        *(int*)(own + chunks_at) = chunk + 1, *(int**)(own + counter_at) = &chunk;
        entry(bounds, own);
    }
};
#define COPY_OF(bytes, size) (char*)__builtin_memcpy(__builtin_alloca_with_align(size, 128), bytes, size)

struct Chunks {
    Kernel kernel;
    int64 first, logs, log_bytes;  // with logs: the first chunk of this batch, their address, and each chunk's size
};

extern "C" void chunk(const Chunks& job, int64 item) {
    char* own = COPY_OF(job.kernel.arguments, job.kernel.size);
    if (job.logs) *(int64*)(own + job.kernel.stride_at) = -(job.logs + item * job.log_bytes);
    job.kernel.run(own, job.first + item);
}

// Several iterations of a stencil in one pass over its arrays. A block of rows needs its two neighbours from the
// iteration before, and the last block is the neighbour of the first.
//
// First each slab of blocks takes all the iterations that it can alone, which is a trapezoid. It goes as a wavefront,
// so that the rows in use stay in the cache. Then the triangles between the slabs are filled in.
struct Tiles {
    Kernel kernel;  // with three sets of arguments: for the first iteration of all, for odd ones, and for even ones
    int64 is_between, slabs, blocks, first, steps;
};

extern "C" void tile(const Tiles& job, int64 slab) {
    char* sets = COPY_OF(job.kernel.arguments, 3 * job.kernel.size);
    auto run = [&](int64 step, int64 block) {
        const int64 iteration = job.first + step;
        job.kernel.run(sets + job.kernel.size * (iteration ? 2 - iteration % 2 : 0), (block + job.blocks) % job.blocks);
    };
    const int64 begin = job.blocks * slab / job.slabs, end = job.blocks * (slab + 1) / job.slabs;
    if (job.is_between) {
        for (int64 step = 1; step < job.steps; ++step)
            for (int64 block = begin - step; block < begin + step; ++block) run(step, block);
    } else {
        for (int64 front = begin; front < end; ++front)
            for (int64 step = 0; step < job.steps && front - step >= begin + step; ++step) run(step, front - step);
    }
}

struct Start {
    char *target, *source;  // with no source, the target is cleared
    int64 size, block;
};

extern "C" void start(const Start& job, int64 item) {
    const int64 at = item * job.block, size = job.size - at < job.block ? job.size - at : job.block;
    job.source ? __builtin_memcpy(job.target + at, job.source + at, size) : __builtin_memset(job.target + at, 0, size);
}
