// The CUDA built-ins that arch/ uses, in place of the toolkit's header of this name.
//
// nvcc includes cuda_runtime.h in every file, and finds this one first. The toolkit's brings in
// glibc and libstdc++, clashes with their newer releases, and refuses a newer host compiler.

#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __grid_constant__ __attribute__((grid_constant))
#define __launch_bounds__(...) __attribute__((launch_bounds(__VA_ARGS__)))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __forceinline__ inline __attribute__((always_inline))
// The front end knows what a declaration so marked means, by its name.
#define GEMMARY_BUILT_IN __attribute__((device_builtin))

struct GEMMARY_BUILT_IN __align__(8) uint2 { unsigned x, y; };
struct GEMMARY_BUILT_IN uint3 {
  unsigned x, y, z;
};
struct GEMMARY_BUILT_IN __align__(16) uint4 { unsigned x, y, z, w; };
struct GEMMARY_BUILT_IN dim3 {
  unsigned x, y, z;
};

extern "C" {

extern const uint3 GEMMARY_BUILT_IN threadIdx;
extern const uint3 GEMMARY_BUILT_IN blockIdx;
extern const dim3 GEMMARY_BUILT_IN gridDim;

__device__ GEMMARY_BUILT_IN float ceilf(float) noexcept;
__device__ GEMMARY_BUILT_IN double ceil(double) noexcept;
__device__ GEMMARY_BUILT_IN float cosf(float) noexcept;
__device__ GEMMARY_BUILT_IN double cos(double) noexcept;
__device__ GEMMARY_BUILT_IN float erff(float) noexcept;
__device__ GEMMARY_BUILT_IN double erf(double) noexcept;
__device__ GEMMARY_BUILT_IN float expf(float) noexcept;
__device__ GEMMARY_BUILT_IN double exp(double) noexcept;
__device__ GEMMARY_BUILT_IN double exp2(double) noexcept;
__device__ GEMMARY_BUILT_IN float expm1f(float) noexcept;
__device__ GEMMARY_BUILT_IN double expm1(double) noexcept;
__device__ GEMMARY_BUILT_IN float fabsf(float) noexcept;
__device__ GEMMARY_BUILT_IN double fabs(double) noexcept;
__device__ GEMMARY_BUILT_IN float floorf(float) noexcept;
__device__ GEMMARY_BUILT_IN double floor(double) noexcept;
__device__ GEMMARY_BUILT_IN float fmaf(float, float, float) noexcept;
__device__ GEMMARY_BUILT_IN double fma(double, double, double) noexcept;
__device__ GEMMARY_BUILT_IN float fmodf(float, float) noexcept;
__device__ GEMMARY_BUILT_IN double fmod(double, double) noexcept;
__device__ GEMMARY_BUILT_IN float hypotf(float, float) noexcept;
__device__ GEMMARY_BUILT_IN double hypot(double, double) noexcept;
__device__ GEMMARY_BUILT_IN float logf(float) noexcept;
__device__ GEMMARY_BUILT_IN double log(double) noexcept;
__device__ GEMMARY_BUILT_IN float log1pf(float) noexcept;
__device__ GEMMARY_BUILT_IN double log1p(double) noexcept;
__device__ GEMMARY_BUILT_IN float powf(float, float) noexcept;
__device__ GEMMARY_BUILT_IN double pow(double, double) noexcept;
__device__ GEMMARY_BUILT_IN float rintf(float) noexcept;
__device__ GEMMARY_BUILT_IN double rint(double) noexcept;
__device__ GEMMARY_BUILT_IN float rsqrtf(float) noexcept;
__device__ GEMMARY_BUILT_IN double rsqrt(double) noexcept;
__device__ GEMMARY_BUILT_IN float sinf(float) noexcept;
__device__ GEMMARY_BUILT_IN double sin(double) noexcept;
__device__ GEMMARY_BUILT_IN float sqrtf(float) noexcept;
__device__ GEMMARY_BUILT_IN double sqrt(double) noexcept;
__device__ GEMMARY_BUILT_IN float tanhf(float) noexcept;
__device__ GEMMARY_BUILT_IN double tanh(double) noexcept;
__device__ GEMMARY_BUILT_IN int __float2int_rn(float);
__device__ GEMMARY_BUILT_IN int __double2int_rn(double);

__device__ GEMMARY_BUILT_IN void* memcpy(void*, const void*, __SIZE_TYPE__) noexcept;
__device__ GEMMARY_BUILT_IN void __syncthreads();

__device__ GEMMARY_BUILT_IN void __nvvm_bar_warp_sync(unsigned lanes);
__device__ GEMMARY_BUILT_IN int __nvvm_vote_any_sync(unsigned lanes, int condition);
__device__ GEMMARY_BUILT_IN unsigned __nvvm_shfl_idx_sync(unsigned lanes, unsigned value,
                                                          unsigned source_lane, unsigned segment);
__device__ unsigned __nv_isGlobal_impl(const void*);
__device__ __SIZE_TYPE__ __nv_cvta_generic_to_shared_impl(const void*);

}  // extern "C"

static __device__ inline unsigned __isGlobal(const void* address) {
  return __nv_isGlobal_impl(address);
}

static __device__ inline __SIZE_TYPE__ __cvta_generic_to_shared(const void* address) {
  return __nv_cvta_generic_to_shared_impl(address);
}

static __device__ inline int __any_sync(unsigned lanes, int condition) {
  return __nvvm_vote_any_sync(lanes, condition);
}

static __device__ inline void __syncwarp() { __nvvm_bar_warp_sync(~0u); }

static __device__ inline void __nanosleep(unsigned nanoseconds) {
  asm volatile("nanosleep.u32 %0;" ::"r"(nanoseconds));
}

template <class T>
static __device__ inline T __shfl_sync(unsigned lanes, T value, int source_lane, int width) {
  if constexpr (sizeof(T) == 8) {
    unsigned long long bits;
    memcpy(&bits, &value, 8);
    const unsigned long long high = __shfl_sync(lanes, unsigned(bits >> 32), source_lane, width);
    bits = high << 32 | __shfl_sync(lanes, unsigned(bits), source_lane, width);
    memcpy(&value, &bits, 8);
  } else {
    static_assert(sizeof(T) == 4);
    unsigned bits;
    memcpy(&bits, &value, 4);
    bits = __nvvm_shfl_idx_sync(lanes, bits, source_lane, (32 - width) << 8 | 31);
    memcpy(&value, &bits, 4);
  }
  return value;
}
