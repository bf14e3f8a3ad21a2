// The bodies of parallel loops: a chunk of a launch, and a block of a new array.

#define COPY_OF(bytes, size) (char*)__builtin_memcpy(__builtin_alloca_with_align(size, 128), bytes, size)

struct Kernel {
    void (*entry)(void*, void*);
    void* bounds;
    int64 size, chunks_at, counter_at;  // in bytes: of its arguments, and the places of two of them
    int64 first, logs, log_bytes;  // with logs: the first chunk of this batch, their address, and each chunk's size
    char arguments[];

    // `own` is this thread's copy of the arguments.
    void run(char* own, int first, int last) const {
        *(int*)(own + chunks_at) = last, *(int**)(own + counter_at) = &first;
        entry(bounds, own);
    }
};

extern "C" void chunk(const Kernel& job, int64 item) {
    char* own = COPY_OF(job.arguments, job.size);
    if (job.logs) *(int64*)(own + job.counter_at + 8) = -(job.logs + item * job.log_bytes);
    job.run(own, job.first + item, job.first + item + 1);
}

struct Start {
    char *target, *source;
    int64 size, period, block;  // in bytes. A source that is shorter than the target is repeated.
};

extern "C" void start(const Start& job, int64 item) {
    const int64 at = item * job.block, size = least(job.size - at, job.block);
    char* target = job.target + at;
    if (job.period == job.size) return (void)__builtin_memcpy(target, job.source + at, size);
    char bits = 0;
    for (int64 k = 0; k < job.period; ++k) bits |= target[k] = job.source[k];
    if (!bits) return (void)__builtin_memset(target, 0, size);
    for (int64 done = job.period; done < size; done *= 2) __builtin_memcpy(target + done, target, least(size - done, done));
}
