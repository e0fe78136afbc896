// How the compiler spells kernels and device functions.
#pragma once

#define GEMMARY_DEVICE __device__ __forceinline__
#define GEMMARY_COPY_BYTES memcpy
#ifdef __CUDACC_RTC__
#define GEMMARY_OFFSET_OF(type, member) __INTADDR__(&((type*)0)->member)
#else
#define GEMMARY_OFFSET_OF(type, member) __builtin_offsetof(type, member)
#endif

// Opens the kernel's definition. Registers are shared out as if among `threads`, so naming more
// than are launched leaves some free. Without the second bound, ptxas ignores setmaxnreg.
#define GEMMARY_KERNEL(name, threads)                      \
  extern "C" __global__ void __launch_bounds__(threads, 1) \
      name(const __grid_constant__ Params params)
