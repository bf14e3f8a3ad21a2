// Hands a job to helper threads with no system call. After a job a helper spins for a moment, since in a simulation the
// next one comes sooner than it could be woken.

typedef void (*Job)(void*, void*);

struct Pool {
    int spinning;  // helpers that need no waking
    alignas(64) int places;  // for helpers, in the present job
    Job job;
    void *first, *second;
    alignas(64) int finished;
    int joined;
};
static_assert(sizeof(Pool) <= 256);

template <class Test> static bool spin_until(Test test, int turns) {
    while (turns--)
        if (test()) return true;
    return false;
}

static bool join(Pool& pool) {
    int places = __atomic_load_n(&pool.places, __ATOMIC_RELAXED);
    return places > 0 && __atomic_compare_exchange_n(&pool.places, &places, places - 1, true, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED);
}

// Returns once there has been no job for a while. Its caller has been counted as spinning.
extern "C" void serve(Pool& pool, int turns) {
    while (spin_until([&] { return join(pool); }, turns)) {
        pool.job(pool.first, pool.second);
        __atomic_fetch_add(&pool.finished, 1, __ATOMIC_RELEASE);
    }
    __atomic_fetch_sub(&pool.spinning, 1, __ATOMIC_RELAXED);
}

extern "C" void count_in(Pool& pool, int helpers) { __atomic_fetch_add(&pool.spinning, helpers, __ATOMIC_RELAXED); }

// Whether the helpers that joined have finished.
extern "C" int wait_for(Pool& pool, int turns) {
    return spin_until([&] { return __atomic_load_n(&pool.finished, __ATOMIC_ACQUIRE) == pool.joined; }, turns);
}

// The job shares out its work itself, so a helper that comes late is not waited for.
extern "C" int run(Pool& pool, Job job, void* first, void* second, int helpers, int turns) {
    pool.job = job, pool.first = first, pool.second = second, pool.finished = 0;
    __atomic_store_n(&pool.places, helpers, __ATOMIC_RELEASE);
    job(first, second);
    pool.joined = helpers - __atomic_exchange_n(&pool.places, 0, __ATOMIC_RELAXED);
    return wait_for(pool, turns);
}
