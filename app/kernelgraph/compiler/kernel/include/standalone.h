// What the other headers need of Warp's own, which take seconds to read. It serves a kernel that calls none of its C++.

#define CUDA_CALLABLE
#define WP_FORCEINLINE inline __attribute__((always_inline))
#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")

extern "C" void *memcpy(void*, const void*, __SIZE_TYPE__), *malloc(__SIZE_TYPE__), free(void*);

namespace wp {
typedef float float32; typedef double float64;
typedef __INT8_TYPE__ int8; typedef __INT16_TYPE__ int16; typedef __INT32_TYPE__ int32; typedef __INT64_TYPE__ int64;
typedef __UINT8_TYPE__ uint8; typedef __UINT16_TYPE__ uint16; typedef __UINT32_TYPE__ uint32; typedef __UINT64_TYPE__ uint64;
}
