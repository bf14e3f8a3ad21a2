// Elementary functions of floats, for numbers and vectors. Warp's own are calls into the C library.
//
// Each works in double precision and rounds once, so it is within 1 ulp for every argument, and exact wherever the true
// result is a float. The polynomials are minimax fits for relative error. Doubles go to the C library.

namespace kg {

#define KG_FUSED _Pragma("clang fp contract(on)")  // where the processor can
constexpr double PI = 3.141592653589793, LOG2_E = 1.4426950408889634, LN2 = 0.6931471805599453;
constexpr double TO_HALVES = 0x1.8p51;  // a sum with this is rounded to a half, and its last bit counts the halves
constexpr double TO_EXPONENT = 0x1.8p52 + 1023;  // a sum with this is whole, and its last bits are a biased exponent

template <class D> KG_INLINE D multiply_add(D a, D b, D c) { KG_FUSED return a * b + c; }

// The constant term comes first. Taking them in pairs halves the latency.
template <class D, class... Rest> KG_INLINE D polynomial(D x, double a, Rest... rest) {
    if constexpr (sizeof...(rest)) return [=](double b, auto... higher) {
        if constexpr (sizeof...(higher)) return multiply_add(x * x, polynomial(x, higher...), multiply_add(x, D(b), D(a)));
        else return multiply_add(x, D(b), D(a));
    }(rest...);
    else return D(a);
}

// sin(x - 2 pi delay)
template <class D> KG_INLINE D sine(D x, double delay) {
    // 1 / (2 pi) as a sum of three. The first two have 29 bits, so that their products with a float are exact. A large
    // float is a multiple of 2^35 or of 2^70, and for it they leave out the bits that give whole turns.
    D size = abs(x), high = 0x1.45f306ep-3, middle = -0x1.b1bbeadp-34, low = -0x1.80f62a0b82b2dp-64;
    if (KG_RARELY(any(size >= 0x1p58))) {
        high = size < 0x1p58 ? D(0x1.45f306ep-3) : size < 0x1p93 ? D(-0x1.8ddf56bp-37) : D(-0x1.ec5417p-73);
        middle = size < 0x1p58 ? D(-0x1.b1bbeadp-34) : size < 0x1p93 ? D(-0x1.ec5417p-73) : D(-0x1.596447ep-103);
        low = size < 0x1p58 ? D(-0x1.80f62a0b82b2dp-64) : size < 0x1p93 ? D(-0x1.596447e493ad5p-103) : D(-0x1.24eb53361de38p-133);
    }
    D turns = x * high;
    turns = turns - rint(turns) - delay;
    D halves = multiply_add(x, low, multiply_add(x, middle, turns)) + TO_HALVES;
    D rest = multiply_add(x, low, multiply_add(x, middle, turns - (halves - TO_HALVES)));
    D series = polynomial(rest * rest, 6.283185273791, -41.34167747839, 81.60223124246, -76.57499217552, 39.71091809437);
    return bits<double>(bits<uint64>(rest * series) ^ (bits<uint64>(halves) << 63));  // the error is 5e-9
}

// 2^x - less, with no cancellation near x = 0 when `less` is 1.
template <class D> KG_INLINE D power_of_two(D x, double less) {
    x = x > 200.0 ? D(200) : x;  // beyond floats either way
    x = x < -200.0 ? D(-200) : x;
    D whole = x + TO_EXPONENT, rest = x - (whole - TO_EXPONENT), scale = bits<double>(bits<uint64>(whole) << 52);
    D series = polynomial(
        rest, 0.6931471879267, 0.2402264979496, 0.05550357433639, 0.009618237495017, 0.001339073547664, 1.540351235e-4);
    return multiply_add(scale, rest * series, scale - less);  // the error is 1e-8
}

// To the base 2. No float is a denormal double.
template <class D> KG_INLINE D logarithm(D x) {
    const uint64 one = bits<uint64>(1.0);
    auto exponent = (bits<uint64>(x) + (one - bits<uint64>(0.7071067811865476))) >> 52;
    D mantissa = bits<double>(bits<uint64>(x) + one - (exponent << 52));  // from sqrt(1/2) to sqrt(2)
    D whole = bits<double>(exponent + (bits<uint64>(TO_EXPONENT) - 1023)) - TO_EXPONENT;
    D s = (mantissa - 1.0) / (mantissa + 1.0);  // the error is 4e-12, since `pow` magnifies it
    D series = polynomial(s * s, 2.88539008179, 0.9617966733502, 0.5770835832407, 0.4116728285735, 0.3407279776694);
    return (x > 0.0) & (x < D(INFINITY)) ? multiply_add(s, series, whole) : x == 0.0 ? D(-INFINITY) : x < 0.0 ? D(NAN) : x;
}

template <class D> KG_INLINE D angle(D y, D x) {
    D across = abs(x), up = abs(y), slope = (up > across ? across : up) / (up > across ? up : across);
    slope = up == across ? (up == 0.0 ? D(0) : D(1)) : slope;  // two zeros, or two infinities
    D result = slope * polynomial(  // the error is 2e-8
        slope * slope, 0.9999999847657, -0.333330733438, 0.1999261936524, -0.1420364425396, 0.1064093318643,
        -0.07504292742388, 0.04269149797006, -0.01606861581545, 0.00284988632682);
    result = up > across ? PI / 2 - result : result;
    return copysign(copysign(D(1), x) < 1.0 ? PI - result : result, y);
}

template <class D> KG_INLINE D side(D x) { return min(max(x, D(-1)), D(1)); }  // Warp clamps too
template <class D> KG_INLINE D other_side(D x) { return sqrt(1.0 - x * x); }

template <class D> KG_INLINE D hyperbolic_tangent(D x) {
    D growth = power_of_two(x * (2 * LOG2_E), 1);
    return copysign(growth / (growth + 2.0), x);
}

template <class D> KG_INLINE D power(D x, D y) {
    D size = abs(x), infinity = D(INFINITY), result = power_of_two(y * logarithm(size), 0);
    if (KG_RARELY(any(!((x > 0.0) & (x < infinity) & (abs(y) < infinity))))) {
        auto is_whole = rint(y) == y;
        result = is_whole & (rint(y * 0.5) != y * 0.5) ? copysign(result, x) : result;
        result = (x < 0.0) & (size < infinity) & !is_whole ? D(NAN) : result;
        result = (y == 0.0) | (x == 1.0) | ((size == 1.0) & (abs(y) == infinity)) ? D(1) : result;
    }
    return result;
}

#define KG_FUNCTION(name, of_floats, domain) \
    template <class T, class... Other> KG_INLINE T name(T given, Other... other) { \
        if constexpr (sizeof(Number<T>) == 8) return KG_LIBM(name, domain(given), other...); \
        else return cast<float>([](auto x, auto... y) __attribute__((always_inline)) { return of_floats; }( \
            cast<double>(given), cast<double>(other)...)); \
    }
KG_FUNCTION(sin, x == 0.0 ? x : sine(x, 0), )
KG_FUNCTION(cos, sine(x, -0.25), )
KG_FUNCTION(tan, x == 0.0 ? x : sine(x, 0) / sine(x, -0.25), )
KG_FUNCTION(asin, angle(side(x), other_side(side(x))), side)
KG_FUNCTION(acos, angle(other_side(side(x)), side(x)), side)
KG_FUNCTION(atan, angle(x, decltype(x)(1)), )
KG_FUNCTION(atan2, angle(x, y...), )
KG_FUNCTION(exp, power_of_two(x * LOG2_E, 0), )
KG_FUNCTION(tanh, hyperbolic_tangent(x), )
KG_FUNCTION(log, logarithm(x) * LN2, )
KG_FUNCTION(log2, logarithm(x), )
KG_FUNCTION(log10, logarithm(x) * (LN2 / 2.302585092994046), )
KG_FUNCTION(pow, power(x, y...), )

#define KG_FROM_LIBM(name) template <class T> KG_INLINE T name(T x) { return KG_LIBM(name, x); }
KG_FROM_LIBM(cbrt) KG_FROM_LIBM(sinh) KG_FROM_LIBM(cosh) KG_FROM_LIBM(erf) KG_FROM_LIBM(erfc)

// Only the multiplications that the power needs remain.
template <int N, class T> KG_INLINE T whole_power(T x) {
    if constexpr (N >= -1 && N <= 2) return N == 2 ? x * x : N == 1 ? x : N == 0 ? T(1) : 1.0f / x;
    auto square = cast<double>(x), result = decltype(square)(1);
    _Pragma("unroll") for (int bit = 0; bit < 5; ++bit, square *= square)
        if ((N < 0 ? -N : N) >> bit & 1) result *= square;
    return cast<float>(N < 0 ? 1.0 / result : result);
}
template <class T> KG_INLINE T root_power(T x) { return x == T(-INFINITY) ? T(INFINITY) : abs(sqrt(x)); }

}  // namespace kg
