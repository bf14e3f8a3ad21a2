// The primitives on CUDA, which are Warp's own.

namespace kg {

using wp::float16;
using wp::abs; using wp::acos; using wp::asin; using wp::atan; using wp::atan2; using wp::cbrt; using wp::ceil;
using wp::copysign; using wp::cos; using wp::cosh; using wp::erf; using wp::erfc; using wp::exp; using wp::floor;
using wp::log; using wp::log10; using wp::log2; using wp::max; using wp::min; using wp::pow; using wp::rint;
using wp::round; using wp::sin; using wp::sinh; using wp::sqrt; using wp::tan; using wp::tanh; using wp::trunc;

template <class To, class From> KG_INLINE To cast(From x) { return To(x); }
template <class To, class From> KG_INLINE To bits(From x) { return as<To>(x); }
template <class T> KG_INLINE T div(T a, T b) { return wp::div(a, b); }
template <class T> KG_INLINE T mod(T a, T b) { return wp::mod(a, b); }
template <class T> KG_INLINE T floordiv(T a, T b) { return wp::floordiv(a, b); }
template <class T> KG_INLINE T fma(T a, T b, T c) { return wp::muladd(a, b, c); }
template <int N> KG_INLINE float whole_power(float x) { return wp::pow(x, float(N)); }
KG_INLINE float root_power(float x) { return wp::pow(x, 0.5f); }

}  // namespace kg
