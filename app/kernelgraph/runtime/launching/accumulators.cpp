// Merges the chunks' accumulators into an output, in the chunks' order, and resets them. Several threads may share it.
// Defined before this: the types Number and Wide, IDENTITY, and MERGED(a, b).

typedef long long int64;

struct Merge {
    int64 taken, count, chunks, stride;
    char* parts;
    Number* total;
};

extern "C" void merge(Merge& job, void*) {
    constexpr int64 BLOCK = 1024;
    for (int64 begin; (begin = __atomic_fetch_add(&job.taken, 8 * BLOCK, __ATOMIC_RELAXED)) < job.count;)
        for (int64 first = begin; first < job.count && first < begin + 8 * BLOCK; first += BLOCK) {
            const int count = job.count - first < BLOCK ? job.count - first : BLOCK;
            Wide sums[BLOCK];
            for (int k = 0; k < count; ++k) sums[k] = IDENTITY;
            for (int64 chunk = 0; chunk < job.chunks; ++chunk) {
                Number* part = (Number*)(job.parts + chunk * job.stride) + first;
                for (int k = 0; k < count; ++k) sums[k] = MERGED(sums[k], Wide(part[k])), part[k] = IDENTITY;
            }
            Number* total = job.total + first;
            for (int k = 0; k < count; ++k) total[k] = MERGED(Wide(total[k]), sums[k]);
        }
}
