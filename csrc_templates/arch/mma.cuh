// Multiplication by one thread, and by one warp.
#pragma once

#include "arch/memory.cuh"

namespace gemmary::arch {

GEMMARY_DEVICE f32 multiply_add(f32 a, f32 b, f32 sum) { return fmaf(a, b, sum); }
GEMMARY_DEVICE f64 multiply_add(f64 a, f64 b, f64 sum) { return fma(a, b, sum); }

GEMMARY_DEVICE f16 multiply_add(f16 a, f16 b, f16 sum) {
  asm("fma.rn.f16 %0, %1, %2, %0;" : "+h"(sum.bits) : "h"(a.bits), "h"(b.bits));
  return sum;
}

// Adds the dot product of four bytes of type A and four of type B.
template <class A, class B>
GEMMARY_DEVICE s32 dot_add(u32 a, u32 b, s32 sum) {
  if constexpr (kSame<A, s8> && kSame<B, s8>) {
    asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
  } else if constexpr (kSame<A, u8> && kSame<B, u8>) {
    asm("dp4a.u32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
  } else {
    const bool a_is_signed = kSame<A, s8>;
    asm("dp4a.s32.u32 %0, %1, %2, %0;"
        : "+r"(sum)
        : "r"(a_is_signed ? a : b), "r"(a_is_signed ? b : a));
  }
  return sum;
}

// Rounds an f32 to tf32, which tensor cores would truncate.
GEMMARY_DEVICE u32 round_to_tf32(u32 bits) {
#if __CUDA_ARCH__ >= 900
  asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(bits) : "f"(bit_cast<f32>(bits)));
#else
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(bit_cast<f32>(bits)));
#endif
  return bits;
}

// The generated file derives from one of these, and adds the PTX of its own shape and types.
template <Format Sum, Format A, Format B, int M, int K>
struct Mma {};
template <Format Sum, bool KMajorA, bool KMajorB>
struct Wmma {};

}  // namespace gemmary::arch
