// Barriers in shared memory. A phase ends when all its arrivals and expected bytes have come.
#pragma once

#include "arch/memory.cuh"

namespace gemmary::arch {

GEMMARY_DEVICE void barrier_init(Shared barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address_of(barrier)), "r"(arrivals)
               : "memory");
}

// The fence that goes between initialising barriers and the synchronisation that publishes them.
GEMMARY_DEVICE void fence_barrier_init() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

GEMMARY_DEVICE void barrier_arrive(Shared barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address_of(barrier)) : "memory");
}

GEMMARY_DEVICE void barrier_arrive_at(Shared barrier, int rank) {
  asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(address_of(barrier, rank))
               : "memory");
}

GEMMARY_DEVICE void barrier_arrive_expecting(Shared barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
               :
               : "r"(address_of(barrier)), "r"(bytes)
               : "memory");
}

// Returns once the phase of this parity is over. A new barrier passes parity 1 at once.
GEMMARY_DEVICE void barrier_wait(Shared barrier, int parity) {
  asm volatile(
      "{\n"
      ".reg .pred over;\n"
      "again:\n"
      "mbarrier.try_wait.parity.shared::cta.b64 over, [%0], %1;\n"
      "@!over bra again;\n"
      "}"
      :
      : "r"(address_of(barrier)), "r"(parity)
      : "memory");
}

}  // namespace gemmary::arch
