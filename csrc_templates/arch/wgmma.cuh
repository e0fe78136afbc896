// Warpgroup matrix multiplication. All 128 threads make each call.
#pragma once

#include "arch/memory.cuh"

namespace gemmary::arch {

// An operand in shared memory, swizzled over Span bytes, in boxes BoxBytes apart.
template <int Span, int BoxBytes>
GEMMARY_DEVICE u64 describe_operand(Shared start) {
  constexpr u64 kSwizzle = Span == 128 ? 1 : Span == 64 ? 2 : 3;
  constexpr u64 kShape = kSwizzle << 62 | u64(8 * Span / 16) << 32 | u64(BoxBytes / 16) << 16;
  return kShape | (address_of(start) & 0x3ffff) / 16;
}

GEMMARY_DEVICE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

GEMMARY_DEVICE void wgmma_commit() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int Pending>
GEMMARY_DEVICE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

// The generated file derives from this and adds `issue`, whose operand list depends on N.
template <class Accumulator, class A, class B, int N, bool KMajorA, bool KMajorB>
struct Wgmma {};

}  // namespace gemmary::arch
