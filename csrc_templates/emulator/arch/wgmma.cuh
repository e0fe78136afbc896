// The emulator's twin of arch/wgmma.cuh.
#pragma once

#include "arch/memory.cuh"
#include "layout/descriptor.cuh"

namespace gemmary::arch {

using machine::wgmma_commit;
using machine::wgmma_fence;

template <int Span, int BoxBytes>
u64 describe_operand(Shared start) {
  return matrix_descriptor<Span, BoxBytes>(start.offset);
}

template <int Pending>
void wgmma_wait() {
  machine::wgmma_wait(Pending);
}

template <Format Sum, Format A, Format B, bool KMajorA, bool KMajorB>
struct Wgmma {
  template <int N>
  static void issue(void* registers, u64 a, u64 b, bool accumulate) {
    machine::wgmma_issue({Sum, A, B, N, KMajorA, KMajorB, a, b, accumulate, registers});
  }

  template <int N>
  static void issue(void* registers, const u32 (&a)[4], u64 b, bool accumulate) {
    machine::wgmma_issue({Sum, A, B, N, KMajorA, KMajorB, 0, b, accumulate, registers, a});
  }
};

}  // namespace gemmary::arch
