// What a chunk needs for the arrays that threads only accumulate into.

namespace kg {

// The partial results of a reduction. A thread's is chosen by its column, so the width of vectors changes no bit.
template <class Operation, class T> struct alignas(64) Slot {
    static constexpr int COUNT = 64;
    T parts[COUNT];
    WP_FORCEINLINE Slot() { for (T& part : parts) part = Operation::template identity<T>(); }
    WP_FORCEINLINE void add(int column, T term) { Operation::apply(parts[column & (COUNT - 1)], term); }
    template <class V> WP_FORCEINLINE void add_lanes(int column, V terms, int first) {
        const int at = column & (COUNT - 1);
        if (KG_RARELY(first || at > COUNT - Of<V>::lanes)) {
            T numbers[Of<V>::lanes];
            __builtin_memcpy(numbers, &terms, sizeof terms);
            _Pragma("nounroll") for (int lane = first; lane < Of<V>::lanes; ++lane) add(column + lane, numbers[lane]);
        } else {
            V sums;
            __builtin_memcpy(&sums, parts + at, sizeof sums);
            Operation::apply(sums, terms);
            __builtin_memcpy(parts + at, &sums, sizeof sums);
        }
    }
    T total() {
        for (int half = COUNT / 2; half; half /= 2)
            for (int k = 0; k < half; ++k) Operation::apply(parts[k], parts[k + half]);
        return parts[0];
    }
};

// The rows of its accumulators that it has touched, which are all that need merging.
struct Rows {
    int low = 0x7fffffff, high = -1;
    WP_FORCEINLINE void add(int row) { low = min(low, row), high = max(high, row); }
    void report(void* part, int64 length) { ((int64*)part)[-2] = low * length, ((int64*)part)[-1] = (high + 1) * length; }
};

// Its terms, in bins by their addresses, so that several threads can apply them and each element keep their order.
constexpr int BINS = 64;
struct Term { void* at; uint64 value; };
struct Bin { Term *begin, *end, *limit; };
KG_INLINE Bin* log_of(int64 stride, int number) { return stride < 0 ? (Bin*)-stride + number * BINS : nullptr; }

__attribute__((noinline, cold)) static void grow(Bin& bin) {
    const int64 count = bin.end - bin.begin, capacity = 2 * count + 512;
    Term* longer = (Term*)malloc(capacity * sizeof(Term));
    if (count) memcpy(longer, bin.begin, count * sizeof(Term)), free(bin.begin);
    bin = {longer, longer + count, longer + capacity};
}
template <class T> __attribute__((noinline)) static void append(Bin* log, T* at, T value) {
    Bin& bin = log[uint64(at) / 4096 % BINS];
    if (bin.end == bin.limit) grow(bin);
    bin.end->at = at, __builtin_memcpy(&bin.end->value, &value, sizeof value), ++bin.end;
}
template <class Operation, class T> KG_INLINE void update(Bin* log, T* at, T value) {
    KG_RARELY(log) ? append(log, at, value) : Operation::apply(*at, value);
}

}  // namespace kg
