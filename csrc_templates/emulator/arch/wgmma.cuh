#pragma once

#include "arch/memory.cuh"
#include "arch/numeric.cuh"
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

template <class Accumulator, class A, class B, int N, bool KMajorA, bool KMajorB>
struct Wgmma {
  static void issue(void* registers, u64 a, u64 b, bool accumulate) {
    machine::wgmma_issue({kFormat<Accumulator>, kFormat<A>, kFormat<B>, N, KMajorA, KMajorB, a, b,
                          accumulate, registers});
  }
};

}  // namespace gemmary::arch
