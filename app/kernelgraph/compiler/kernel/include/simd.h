// A vector of neighbouring threads: its masks, and its loads and stores. KG_REGISTERS is defined before this.

#ifndef KG_WIDTH  // of the processor's registers, in floats
#if defined(__AVX512F__)
#define KG_WIDTH 16
#elif defined(__AVX__)
#define KG_WIDTH 8
#else
#define KG_WIDTH 4
#endif
#endif

namespace kg {

constexpr int W = KG_WIDTH * KG_REGISTERS;
template <class T> using V = Vector<T, W>;
typedef V<int32> Mask;  // each lane is 0 or -1
struct All {};  // the mask of every lane

template <class T, T... K> struct Sequence {};
template <int N> using UpTo = __make_integer_seq<Sequence, int, N>;
template <int... K> constexpr Mask numbered(Sequence<int, K...>) { return Mask{K...}; }
constexpr Mask LANES = numbered(UpTo<W>());

template <class T> KG_INLINE Mask mask(T comparison) { return cast<int32>(comparison); }
template <class T> KG_INLINE T select(Mask m, T a, T b) { return cast<Number<decltype(a < b)>>(m) ? a : b; }
KG_INLINE uint64 lanes_in(All) { return ~0ull >> (64 - W); }
KG_INLINE uint64 lanes_in(Mask m) {
    uint64 word = 0;
    const Vector<bool, W> flags = __builtin_convertvector(m < 0, Vector<bool, W>);
    __builtin_memcpy(&word, &flags, sizeof flags);
    return word & lanes_in(All());
}
KG_INLINE Mask from(All, int first) { return LANES >= first; }
KG_INLINE Mask from(Mask m, int first) { return m & (LANES >= first); }
#define KG_LANES_IN(word) \
    for (kg::uint64 left = (word), lane; left && (lane = __builtin_ctzll(left), true); left &= left - 1)
#define KG_EACH_LANE(m) _Pragma("nounroll") KG_LANES_IN(kg::lanes_in(m))

template <class T> KG_INLINE T wrap(T index, Mask size) { return index < 0 ? index + cast<Number<T>>(size) : index; }
template <class T> KG_INLINE Mask outside(T index, Mask size) {
    typedef __make_unsigned(Number<T>) Unsigned;
    return mask(cast<Unsigned>(index) >= cast<Unsigned>(size));
}
KG_INLINE bool leaves(int first, int stride, int size) {
    return uint32(first) >= uint32(size) || uint64(first + int64(stride) * (W - 1)) >= uint64(size);
}
KG_INLINE Mask from_live(Mask offsets, All) { return offsets; }
KG_INLINE Mask from_live(Mask offsets, Mask m) { return m ? offsets : Mask(offsets[__builtin_ctzll(lanes_in(m))]); }

// A vector as an array, for code that goes lane by lane.
template <class T> struct Spill {
    T lanes[W] = {};
    Spill() = default;
    template <class U> WP_FORCEINLINE Spill(U values) {
        if constexpr (__is_same(T, bool)) *this = as<Spill>(cast<uint8>(-values));
        else __builtin_memcpy(lanes, &values, sizeof lanes);
    }
    WP_FORCEINLINE T& operator[](int lane) { return lanes[lane]; }
    WP_FORCEINLINE auto vector() {
        if constexpr (__is_same(T, bool)) return -cast<int32>(as<V<uint8>>(lanes));
        else return as<V<T>>(lanes);
    }
};

// An element for each lane, by component. In memory the components of each are together.
template <class T, int N> struct Element { V<T> parts[N]; };
template <class T, int N> struct Unaligned { typedef T Type __attribute__((ext_vector_type(N), aligned(1), may_alias)); };

template <int STEP, int START, class T, int... L> KG_INLINE auto every(T numbers, Sequence<int, L...>) {
    return __builtin_shufflevector(numbers, numbers, (START + L * STEP)...);
}
template <int STEP, class T, int... C> KG_INLINE auto split(T numbers, Sequence<int, C...>) {
    return Element<Number<T>, sizeof...(C)>{{every<STEP, C>(numbers, UpTo<W>())...}};
}
template <class T, int N, int... K> KG_INLINE auto interleaved(Element<T, N> element, Sequence<int, K...>) {
    Vector<T, N * W> numbers = *(typename Unaligned<T, N * W>::Type*)element.parts;
    return __builtin_shufflevector(numbers, numbers, (K % N * W + K / N)...);
}
template <class T, int N> KG_INLINE void put(T* p, Element<T, N> element) {
    *(typename Unaligned<T, N * W>::Type*)p = interleaved(element, UpTo<N * W>());
}

template <int N, int STEP, class T> KG_INLINE Element<T, N> load(const T* p) {
    Vector<T, (W - 1) * STEP + N> numbers = *(const typename Unaligned<T, (W - 1) * STEP + N>::Type*)p;
    return split<STEP>(numbers, UpTo<N>());
}

// The processor's own prefetcher keeps too few lines in flight, and stops at each page.
template <int BYTES> KG_INLINE void prefetch(const void* p) {
    _Pragma("unroll") for (int at = 0; at < BYTES; at += 64) __builtin_prefetch((const char*)p + at + 1024);
}

// Scalar loads, which are as quick as the instruction on most processors and much quicker on some.
template <class T, int... L> KG_INLINE V<T> pick(const T* p, Mask offsets, Sequence<int, L...>) {
    return V<T>{p[offsets[L]]...};
}
template <int N, class T, int... L> KG_INLINE Element<T, N> pick_whole(const T* p, Mask offsets, Sequence<int, L...>) {
    T numbers[N * W];
    ((*(typename Unaligned<T, N>::Type*)(numbers + N * L) = *(const typename Unaligned<T, N>::Type*)(p + offsets[L])), ...);
    return load<N, N>(numbers);
}
template <int N, class T> KG_INLINE Element<T, N> gather(const T* p, Mask offsets) {
    if constexpr (N == 2 || N == 4) return pick_whole<N>(p, offsets, UpTo<W>());
    Element<T, N> element;
    _Pragma("unroll") for (int c = 0; c < N; ++c) element.parts[c] = pick(p + c, offsets, UpTo<W>());
    return element;
}

// To neighbouring elements. A lane that is masked off keeps what its element holds, and no other core is there.
template <class Operation, class T, int N, class M> KG_INLINE void store(T* p, Element<T, N> values, M m, int first) {
    const bool is_whole = !first && lanes_in(m) == lanes_in(All());
    if (!is_whole || !__is_same(Operation, Set)) {
        const Element<T, N> old = load<N, N>(p);
        _Pragma("unroll") for (int c = 0; c < N; ++c) {
            V<T> result = old.parts[c];
            Operation::apply(result, values.parts[c]);
            values.parts[c] = __builtin_expect(is_whole, 1) ? result : select(from(m, first), result, old.parts[c]);
        }
    }
    put(p, values);
}

// The writes that are made lane by lane, once a vector's threads have finished.
struct Offsets {
    uint64 live = 0;
    int values[W];
    template <class M> WP_FORCEINLINE void set(Mask offsets, M m) {
        __builtin_memcpy(values, &offsets, sizeof values);
        live = lanes_in(m);
    }
    WP_FORCEINLINE bool has(int lane) { return live >> lane & 1; }
};
template <class T, int N> struct Deferred {
    static constexpr bool IS_PACKED = N == 2 || N == 4;  // an element is then written at once
    T* p;
    T numbers[N * W];
    WP_FORCEINLINE void set(T* pointer, Element<T, N> values) {
        p = pointer;
        if constexpr (IS_PACKED) put(numbers, values);
        else __builtin_memcpy(numbers, &values, sizeof numbers);
    }
    template <class Operation> WP_FORCEINLINE void apply(int offset, int lane) {
        if constexpr (IS_PACKED) {
            typedef typename Unaligned<T, N>::Type Whole;
            Vector<T, N> element = *(Whole*)(p + offset), value = *(Whole*)(numbers + N * lane);
            Operation::apply(element, value);
            *(Whole*)(p + offset) = element;
        } else _Pragma("unroll") for (int c = 0; c < N; ++c) Operation::apply(p[int64(offset) + c], numbers[c * W + lane]);
    }
    template <class Log> __attribute__((noinline)) void log(Log* bins, int offset, int lane) {
        for (int c = 0; c < N; ++c) append(bins, p + offset + c, numbers[IS_PACKED ? N * lane + c : c * W + lane]);
    }
};

template <class Operation, class T, int N, class M>
KG_INLINE void scatter(T* p, Mask offsets, Element<T, N> values, M m, int first) {
    Deferred<T, N> write;
    Spill<int> at(offsets);
    write.set(p, values);
    _Pragma("nounroll") KG_LANES_IN(lanes_in(m) >> first << first) write.template apply<Operation>(at[lane], lane);
}

struct RowLanes {
    Mask low = 0x7fffffff, high = -1;
    WP_FORCEINLINE void add(Mask rows, Mask m) { low = m ? min(low, rows) : low, high = m ? max(high, rows) : high; }
    template <class Rows> void add_to(Rows& rows) {
        if (any(high >= 0)) rows.add(__builtin_reduce_min(low)), rows.add(__builtin_reduce_max(high));
    }
};

// Every lane to one element.
template <class T, int N, class M> KG_INLINE void add_across(T* p, Element<T, N> values, M m, int first) {
    _Pragma("unroll") for (int c = 0; c < N; ++c) {
        Spill<T> terms(select(from(m, first), values.parts[c], V<T>(0)));
        _Pragma("unroll") for (int half = W / 2; half; half /= 2)
            _Pragma("unroll") for (int k = 0; k < half; ++k) terms[k] += terms[k + half];
        p[c] += terms[0];
    }
}

}  // namespace kg
