// The primitives on the CPU. Each takes numbers or vectors, and gives the same bits for both.

#pragma clang diagnostic ignored "-Weverything"
#define KG_RECORD

namespace kg {

typedef _Float16 float16;
template <class T, int N> using Vector = T __attribute__((ext_vector_type(N)));

// `Of<T>::Like<U>` is U, or a vector of them if T is one.
template <class T> struct Of {
    typedef T Number;
    template <class U> using Like = U;
    static constexpr int lanes = 0;
};
template <class T, int N> struct Of<T __attribute__((ext_vector_type(N)))> {
    typedef T Number;
    template <class U> using Like = Vector<U, N>;
    static constexpr int lanes = N;
};
template <class U, class T> using Like = typename Of<T>::template Like<U>;
template <class T> using Number = typename Of<T>::Number;
template <class T> constexpr bool is_integer = __is_integral(Number<T>);
template <class T> constexpr bool is_signed = __is_signed(Number<T>);

// The site, the index and the size of the first fault. `device.checks` has the same layout.
static int64 record[4];
KG_INLINE bool has_fault() { return *(volatile int64*)record; }
__attribute__((noinline, cold)) static bool fail(int site, int64 index, int size) {
    int64 none = 0;
    if (__atomic_compare_exchange_n(record, &none, site, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        record[1] = index, record[2] = size;
    return false;
}
// An index that is not from 0 up to `size`, as it counts from the start. After a fault it is negative.
__attribute__((noinline, cold)) static int from_end(int64 index, int size, int site, bool wraps) {
    return wraps && index < 0 && index >= -size ? index + size : (fail(site, index, size), -1);
}

template <class To, class From> KG_INLINE Like<To, From> cast(From x) {
    // Out of range, a float wraps around as it does by way of the processor's own conversion.
    if constexpr (is_integer<To> && !is_integer<From> && sizeof(To) < 4) return cast<To>(cast<int32>(x));
    else if constexpr (__is_same(To, uint32) && !is_integer<From>) return cast<To>(cast<int64>(x));
    else if constexpr (Of<From>::lanes) return __builtin_convertvector(x, Like<To, From>);
    else {
        if constexpr (is_integer<To> && !is_integer<From>)  // Clang takes a constant that is out of range to be anything
            if (__builtin_constant_p(x) && !(x > (is_signed<To> ? -0x1p31 : -1.0) && x < 0x1p31)) return To(*(volatile From*)&x);
        return To(x);
    }
}
template <class To, class From> KG_INLINE Like<To, From> bits(From x) { return __builtin_bit_cast(Like<To, From>, x); }

// The C library's function, for each lane.
template <class F, class T, class... Rest> KG_INLINE T each(F function, T x, Rest... rest) {
    if constexpr (Of<T>::lanes) {
        _Pragma("nounroll") for (int lane = 0; lane < Of<T>::lanes; ++lane) x[lane] = function(x[lane], rest[lane]...);
        return x;
    } else return function(x, rest...);
}
#define KG_LIBM(name, ...) each([](auto x, auto... y) { \
    if constexpr (sizeof x == 8) return __builtin_##name(x, y...); else return __builtin_##name##f(x, y...); }, __VA_ARGS__)

template <class T> KG_INLINE bool any(T mask) {
    if constexpr (Of<T>::lanes) return __builtin_reduce_or(mask) < 0;
    else return mask;
}

#define KG_ELEMENTWISE(name) template <class... T> KG_INLINE auto name(T... x) { return __builtin_elementwise_##name(x...); }
KG_ELEMENTWISE(abs) KG_ELEMENTWISE(sqrt) KG_ELEMENTWISE(copysign) KG_ELEMENTWISE(fma) KG_ELEMENTWISE(floor)
KG_ELEMENTWISE(ceil) KG_ELEMENTWISE(trunc) KG_ELEMENTWISE(rint) KG_ELEMENTWISE(round)

// As Warp's, they ignore a NaN.
template <class T> KG_INLINE T min(T a, T b) {
    if constexpr (is_integer<T>) return a < b ? a : b;
    else return (a <= b) | (b != b) ? a : b;
}
template <class T> KG_INLINE T max(T a, T b) {
    if constexpr (is_integer<T>) return a > b ? a : b;
    else return (a >= b) | (b != b) ? a : b;
}

// A division of integers never traps, since it may be in a lane that is masked off. Zero has a check of its own.
template <class T> KG_INLINE T div(T a, T b) {
    if constexpr (!is_integer<T>) return a / b;
    else {
        if constexpr (Of<T>::lanes && sizeof(Number<T>) == 4)  // doubles are exact, and have a vector instruction
            if (!__builtin_constant_p(b[0])) return cast<Number<T>>(cast<double>(a) / cast<double>(b == 0 ? T(1) : b));
        if constexpr (is_signed<T>) return b == -1 ? -a : a / (((b == 0) | (b == -1)) ? T(1) : b);
        else return a / (b == 0 ? T(1) : b);
    }
}
template <class T> KG_INLINE T mod(T a, T b) {
    if constexpr (is_integer<T>) return a - div(a, b) * b;
    else if constexpr (sizeof(Number<T>) == 2) return cast<float16>(mod(cast<float>(a), cast<float>(b)));
    else {
        if constexpr (sizeof(Number<T>) == 4) {  // in doubles every step is exact, while the quotient has 24 bits
            auto x = cast<double>(a), y = cast<double>(b), quotient = trunc(x / y);
            if (!any(!((abs(quotient) < 0x1p24) & (abs(y) < 0x1p200)))) return copysign(cast<float>(x - quotient * y), a);
        }
        return KG_LIBM(fmod, a, b);
    }
}
template <class T> KG_INLINE T floordiv(T a, T b) {
    T quotient = div(a, b), rest = a - quotient * b;
    if constexpr (is_signed<T>) return (rest != 0) & ((rest ^ b) < 0) ? quotient - 1 : quotient;
    else return quotient;
}

// Atomic operations. The identity of each changes no number.
#define KG_OPERATION(Name, result, start) \
    struct Name { \
        template <class T> KG_INLINE void apply(T& a, T b) { a = result; } \
        template <class T> KG_INLINE T identity() { return start; } \
    };
template <class T> KG_INLINE T limit(bool is_highest) {
    if constexpr (!is_integer<T>) return NAN;
    else return T(T(is_signed<T> ? 1ull << (8 * sizeof(T) - 1) : 0) ^ T(-is_highest));
}
KG_OPERATION(Add, a + b, -T(0)) KG_OPERATION(Min, min(a, b), limit<T>(true)) KG_OPERATION(Max, max(a, b), limit<T>(false))
KG_OPERATION(And, a & b, ~T(0)) KG_OPERATION(Or, a | b, 0) KG_OPERATION(Xor, a ^ b, 0)

}  // namespace kg
