// Bringing the chunks' terms to an output, in the chunks' order.
// Defined before this: the types Number and Wide, IDENTITY, and MERGED(a, b).

typedef long long int64;
constexpr int64 BLOCK = 1024;

struct Merge {
    int64 count, chunks, stride, item_size;
    char* parts;  // before each are the first number that its chunk touched, and the end of those
    Number* total;
};

// It leaves the accumulators clear.
extern "C" void merge(const Merge& job, int64 item) {
    for (int64 first = item * job.item_size; first < job.count && first < (item + 1) * job.item_size; first += BLOCK) {
        const int count = job.count - first < BLOCK ? job.count - first : BLOCK;
        Wide sums[BLOCK];
        bool is_touched = false;
        for (int64 chunk = 0; chunk < job.chunks; ++chunk) {
            const int64* touched = (int64*)(job.parts + chunk * job.stride) - 2;
            if (touched[0] >= first + count || touched[1] <= first) continue;
            for (int k = 0; k < count && !is_touched; ++k) sums[k] = IDENTITY;
            is_touched = true;
            Number* part = (Number*)(touched + 2) + first;
            for (int k = 0; k < count; ++k) sums[k] = MERGED(sums[k], Wide(part[k])), part[k] = IDENTITY;
        }
        Number* total = job.total + first;
        for (int k = 0; k < count && is_touched; ++k) total[k] = MERGED(Wide(total[k]), sums[k]);
    }
}

// These two are as the kernels' header has them.
struct Term { Number* at; alignas(8) Number value; };
struct Bin { Term *begin, *end, *limit; };

struct Logs {
    int64 chunks, stride;
    char* bins;
    int64 count;  // of the bins of a chunk
};

extern "C" void apply(const Logs& job, int64 item) {
    for (int64 chunk = 0; chunk < job.chunks; ++chunk) {
        Bin& bin = ((Bin*)(job.bins + chunk * job.stride))[item];
        for (const Term* term = bin.begin; term < bin.end; ++term) *term->at = MERGED(*term->at, term->value);
        bin.end = bin.begin;
    }
}

extern "C" void free(void*);
extern "C" void release(const Logs& job, int64) {
    for (int64 k = 0; k < job.chunks * job.count; ++k) {
        Bin& bin = ((Bin*)(job.bins + k / job.count * job.stride))[k % job.count];
        free(bin.begin), bin = {};
    }
}
