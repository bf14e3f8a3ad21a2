// A parallel loop, handed to helper threads with no system call. After one a helper spins for a moment, since in a
// simulation the next comes sooner than it could be woken.
//
// Each thread has the same part of every loop, so that it finds its rows in its own cache. Once that is done, it steals
// from the far ends of the others' parts.

typedef long long int64;
typedef void (*Body)(void* record, int64 item);

static int64 least(int64 a, int64 b) { return a < b ? a : b; }
static int64 most(int64 a, int64 b) { return a > b ? a : b; }

struct Pool {
    int spinning;  // helpers that need no waking
    alignas(64) int places;  // for helpers, in the present loop
    int threads, is_reversed;
    int64 items;
    Body body;
    void* record;
    alignas(64) int finished;
    int joined;
    struct { alignas(64) int64 taken; } parts[];  // by their owners in the lower half, and by thieves in the upper
};

template <class Test> static bool spin_until(Test test, int turns) {
    while (turns--)
        if (test()) return true;
    return false;
}

static bool join(Pool& pool) {
    int places = __atomic_load_n(&pool.places, __ATOMIC_RELAXED);
    return places > 0 && __atomic_compare_exchange_n(&pool.places, &places, places - 1, true, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED);
}

static void work(Pool& pool, int thread) {
    for (int k = 0; k < pool.threads; ++k) {
        const int owner = (thread + k) % pool.threads;
        const int64 begin = pool.items * owner / pool.threads, count = pool.items * (owner + 1) / pool.threads - begin;
        for (;;) {
            const int64 taken = __atomic_fetch_add(&pool.parts[owner].taken, k ? 1ll << 32 : 1, __ATOMIC_RELAXED);
            const int64 own = int(taken), stolen = taken >> 32, place = k ? count - 1 - stolen : own;
            if (own + stolen >= count) break;
            pool.body(pool.record, begin + (pool.is_reversed ? count - 1 - place : place));
        }
    }
}

// Returns once there has been no loop for a while. Its caller has been counted as spinning.
extern "C" void serve(Pool& pool, int thread, int turns) {
    while (spin_until([&] { return join(pool); }, turns)) {
        work(pool, thread);
        __atomic_fetch_add(&pool.finished, 1, __ATOMIC_RELEASE);
    }
    __atomic_fetch_sub(&pool.spinning, 1, __ATOMIC_RELAXED);
}

extern "C" void count_in(Pool& pool, int helpers) { __atomic_fetch_add(&pool.spinning, helpers, __ATOMIC_RELAXED); }

// Whether the helpers that joined have finished.
extern "C" int wait_for(Pool& pool, int turns) {
    return spin_until([&] { return __atomic_load_n(&pool.finished, __ATOMIC_ACQUIRE) == pool.joined; }, turns);
}

// A helper that comes late is not waited for. A loop that `turns_round` starts where the last such loop ended.
static bool run(Pool& pool, Body body, void* record, int64 items, int threads, int turns_round, int turns) {
    pool.body = body, pool.record = record, pool.items = items, pool.threads = threads, pool.finished = 0;
    pool.is_reversed ^= turns_round;
    for (int k = 0; k < threads; ++k) pool.parts[k].taken = 0;
    __atomic_store_n(&pool.places, threads - 1, __ATOMIC_RELEASE);
    work(pool, 0);
    pool.joined = threads - 1 - __atomic_exchange_n(&pool.places, 0, __ATOMIC_RELAXED);
    return wait_for(pool, turns);
}
