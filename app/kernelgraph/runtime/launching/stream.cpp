// Running a list of commands, each a parallel loop. Launches that follow each other may be tiled together.

struct Operand {
    int64 at, size;  // in the job's record. With a size it is the address of a value to copy there, and else the value.
    int64 form, is_written;  // for tiling, as `tiling.Use` has them
};

struct Job {  // as `jobs.Job` makes it
    double seconds;
    Body body;
    char* record;
    int64 size, turns_round;
    volatile int64* fault;
    double* cost;  // of one unit of work on one core, as last measured
    double work, surcharge;  // the units in an item, and the seconds for each that are not to count in the cost
    const char* name;
    int64 name_size;
    int64 length, block, reach, row_bytes;  // as `tiling.Footprint` has them, or zeros
    int64 count;
    Operand operands[];
};

struct Command {
    Job* job;
    int64 items, threads, operands[];

    const Command* next() const { return (const Command*)(operands + job->count); }
    void bind(char* record) const {
        for (int64 k = 0; k < job->count; ++k) {
            const Operand& operand = job->operands[k];
            if (operand.size) __builtin_memcpy(record + operand.at, (void*)operands[k], operand.size);
            else *(int64*)(record + operand.at) = operands[k];
        }
    }
    // Whether one of the two writes to memory that the other does not go through in the same rows.
    bool clashes(const Command& other) const {
        for (int64 k = 0; k < job->count; ++k)
            for (int64 j = 0; j < other.job->count; ++j) {
                const Operand &own = job->operands[k], &theirs = other.job->operands[j];
                if (operands[k] == other.operands[j] && (own.is_written || theirs.is_written) && own.form != theirs.form)
                    return true;
            }
        return false;
    }
};

// Several launches in one pass over their arrays. Each may read rows near its own, and the last row is near the first.
//
// First each slab of rows takes all of each launch that it can alone, which is a trapezoid. It goes as a wavefront, so
// that the rows in use stay in the cache. Then the triangles between the slabs are filled in.
struct Stage {
    const Command* command;
    int64 skew;  // rows behind the first

    // The blocks that begin in these rows. After a fault, later stages must not run on what this one has left.
    __attribute__((noinline)) bool run(int64 begin, int64 end) const {
        const Job& job = *command->job;
        const int first = (begin + job.block - 1) / job.block, last = (end + job.block - 1) / job.block;
        if (begin >= end || first == last) return true;
        Kernel& kernel = *(Kernel*)COPY_OF(job.record, job.size);
        command->bind((char*)&kernel);
        ((int*)(kernel.arguments + kernel.chunks_at))[1] = job.block;
        kernel.run(kernel.arguments, first, last);
        return !*job.fault;
    }
};

struct Tile {
    static constexpr int FEWEST = 4, MOST = 64;  // stages. So many are tiled even if their rows overflow the cache.
    int64 count, is_between, slabs, step;
    Stage stages[MOST];

    const Stage* begin() const { return stages; }
    const Stage* end() const { return stages + count; }
    int64 skew() const { return stages[count - 1].skew; }

    // Takes the launch as its last stage, if that makes a good tile.
    bool take(const Command& command, int64 cache) {
        const Job &job = *command.job, &last = *stages[count - 1].command->job;
        if (!job.length || job.length != last.length) return false;
        // Two blocks whose first rows are further apart than this have nothing in common that either writes.
        const int64 lag = skew() + most(job.reach, last.reach) + most(job.block, last.block) - 1;
        const bool is_cached = (lag + job.block + 2 * job.reach) * job.row_bytes <= cache;
        if (8 * stages[0].command->threads * lag > job.length || count >= (is_cached ? MOST : FEWEST)) return false;
        for (const Stage& stage : *this)
            if (command.clashes(*stage.command)) return false;
        stages[count++] = {&command, lag}, step = most(step, job.block);
        return true;
    }
};

static void slab(const Tile& tile, int64 item) {
    const int64 length = tile.stages[0].command->job->length;
    const int64 begin = length * item / tile.slabs, end = length * (item + 1) / tile.slabs, top = item ? begin : length;
    if (tile.is_between) {
        for (const Stage& stage : tile)
            if (!stage.run(top - stage.skew, top) || !stage.run(begin, begin + stage.skew)) return;
    } else for (int64 front = begin; front < end; front += tile.step)
        for (const Stage& stage : tile)
            if (!stage.run(most(front - stage.skew, begin + stage.skew), least(front + tile.step, end) - stage.skew)) return;
}

struct Stream {  // `stream._State` has the fields before the tile
    const Command *at, *end;
    char* board;  // where the name of the node that is running is written, if anywhere
    int64 board_size, cache, most_threads;
    double tick, shortest_share;  // in seconds
    int64 now, began, threads, wanted, tiled;
    double unowned;  // seconds of jobs with no name, which go to the next that has one
    Tile tile;  // the commands that are under way

    void announce() {
        const Job* suspect = at->job;
        for (const Stage* stage = tile.end(); tile.count > 1 && stage-- > tile.begin();)  // the first that gathers
            for (int64 k = 0; k < stage->command->job->count; ++k)
                if (const Operand& each = stage->command->job->operands[k]; !each.size && !each.form) suspect = stage->command->job;
        if (!board || !suspect->name) return;
        __builtin_memset(board, ' ', board_size);
        __builtin_memcpy(board, suspect->name, least(suspect->name_size, board_size));
    }
    void charge() {
        const double seconds = (now - began) * tick;
        Job& job = *at->job;
        if (tile.count == 1 && job.cost) *job.cost = seconds * threads / (at->items * job.work) - job.surcharge;
        unowned += seconds;
        if (!job.name) return;
        double bytes = 0;
        for (const Stage& stage : tile) bytes += stage.command->job->row_bytes + 1;
        for (const Stage& stage : tile) stage.command->job->seconds += unowned * (stage.command->job->row_bytes + 1) / bytes;
        unowned = 0;
    }
    bool run(Pool& pool, Body body, void* record, int64 items, bool turns_round, int turns) {
        if (threads > 1) return ::run(pool, body, record, items, threads, turns_round, turns);
        for (int64 item = 0; item < items; ++item) body(record, item);
        return true;
    }
};

extern "C" int64 ticks() { return __builtin_readcyclecounter(); }
extern "C" int64 stream_size() { return sizeof(Stream); }

enum { DONE, FAULT, WAITING, NEEDS_HELPERS, PAUSED };

// It is called again until it is done. It pauses now and then, so that Python sees Ctrl+C.
extern "C" int drain(Pool& pool, Stream& s, int turns) {
    Tile& tile = s.tile;
    for (const int64 entered = ticks();;) {
        if (s.threads) {  // those commands have run
            for (const Stage& stage : tile)
                if (stage.command->job->fault && *stage.command->job->fault) return FAULT;
            if (tile.skew() && !tile.is_between++) {
                if (!s.run(pool, (Body)slab, &tile, tile.slabs, false, turns)) return WAITING;
                continue;
            }
            s.now = ticks(), s.charge();
            s.at = tile.stages[tile.count - 1].command->next(), s.threads = 0;
            if (s.at < s.end && (s.now - entered) * s.tick > 0.02) return PAUSED;
        }
        if (s.at == s.end) return DONE;

        const Command& command = *s.at;
        const Job& job = *command.job;
        tile.count = 1, tile.is_between = 0, tile.step = job.block, tile.stages[0] = {&command, 0};
        for (const Command* next = command.next(); next < s.end && tile.take(*next, s.cache);) next = next->next();
        int64 threads = least(command.threads, s.most_threads);
        if (tile.count > 1) {  // more slabs balance the cores' work, but the rows where two meet are fetched twice
            const int64 each = job.length / (16 * command.threads * most(tile.skew(), tile.step));
            tile.slabs = threads == 1 ? 1 : command.threads * least(most(each, 2), 16);
        } else {
            const double shares = job.cost ? *job.cost * job.work * command.items / s.shortest_share : threads;
            threads = least(shares < threads ? shares : threads, command.items);
        }
        if (threads - 1 > __atomic_load_n(&pool.spinning, __ATOMIC_RELAXED) && !s.wanted) return s.wanted = threads, NEEDS_HELPERS;
        s.announce();
        s.wanted = 0, s.threads = most(threads, 1), s.began = ticks(), s.tiled += tile.count > 1;
        if (tile.count == 1) command.bind(job.record);
        if (tile.count > 1 ? !s.run(pool, (Body)slab, &tile, tile.slabs, true, turns)
                           : !s.run(pool, job.body, job.record, command.items, job.turns_round, turns)) return WAITING;
    }
}
