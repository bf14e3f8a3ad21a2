// What generated code calls for one thread, on the CPU and on CUDA.

#define KG_INLINE static CUDA_CALLABLE WP_FORCEINLINE
#ifdef __CUDA_ARCH__
#define KG_RARELY(test) (test)
#else
#define KG_RARELY(test) __builtin_expect(!!(test), 0)
#endif

namespace kg {

using wp::float32; using wp::float64;
using wp::int8; using wp::int16; using wp::int32; using wp::int64;
using wp::uint8; using wp::uint16; using wp::uint32; using wp::uint64;

struct Array {  // as Warp lays one out
    char *data, *grad;
    struct { int dims[4]; } shape;
    int strides[4];
    uint16 ndim, flags;
};

template <class To, class From> KG_INLINE To as(const From& value) {
    To result;
    memcpy(&result, &value, sizeof result);
    return result;
}
KG_INLINE Array at(Array array, const void* data) { array.data = (char*)data; return array; }
KG_INLINE Array with_gradient(Array array, Array gradient) { array.grad = gradient.data; return array; }
template <class A> KG_INLINE void advance(A& array, int axis, int index) {
    const int64 bytes = int64(index) * array.strides[axis];
    array.data = (decltype(array.data))((char*)array.data + bytes);
    if (array.grad) array.grad = (decltype(array.grad))((char*)array.grad + bytes);
}
template <class A> KG_INLINE void drop_axis(A& array, int axis) {
    for (int k = axis; k < 3; ++k) array.shape.dims[k] = array.shape.dims[k + 1], array.strides[k] = array.strides[k + 1];
    array.shape.dims[3] = 0, array.ndim -= 1;
}

// What a thread has read back from its outputs, in order.
struct Log {
    uint64* words = nullptr;
    int capacity = 0;
    CUDA_CALLABLE ~Log() { if (words) free(words); }
    template <class T> CUDA_CALLABLE T put(int position, T value) {
        if (position >= capacity) {
            uint64* longer = (uint64*)malloc(sizeof(uint64) * (capacity = 2 * capacity + 8));
            if (words) memcpy(longer, words, sizeof(uint64) * position), free(words);
            words = longer;
        }
        memcpy(words + position, &value, sizeof value);
        return value;
    }
    template <class T> CUDA_CALLABLE T get(int position) { return as<T>(words[position]); }
};

struct Set {
    template <class T> KG_INLINE void apply(T& target, T value) { target = value; }
};

}  // namespace kg
