// cp.async: copies from global to shared memory that pass through no register.
#pragma once

#include "arch/memory.cuh"

namespace gemmary::arch {

// Writes Bytes: the first `valid_bytes` from `from`, and zeros after.
template <int Bytes>
GEMMARY_DEVICE void copy_async(Shared to, const void* from, int valid_bytes) {
  if constexpr (Bytes == 16) {
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;"
                 :
                 : "r"(address_of(to)), "l"(from), "r"(valid_bytes)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;"
                 :
                 : "r"(address_of(to)), "l"(from), "r"(valid_bytes), "n"(Bytes)
                 : "memory");
  }
}

GEMMARY_DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Returns when all but this thread's latest Pending groups have landed.
template <int Pending>
GEMMARY_DEVICE void await_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

// Arrives at an mbarrier once all of this thread's copies so far have landed, and returns at once.
// A wgmma that follows the barrier's phase sees them.
GEMMARY_DEVICE void arrive_after_copies(Shared barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(address_of(barrier))
               : "memory");
}

}  // namespace gemmary::arch
