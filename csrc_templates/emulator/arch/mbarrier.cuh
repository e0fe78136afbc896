// The emulator's twin of arch/mbarrier.cuh.
#pragma once

#include "arch/memory.cuh"

namespace gemmary::arch {

inline void barrier_init(Shared barrier, int arrivals) {
  machine::barrier_init(barrier.offset, arrivals);
}

inline void fence_barrier_init() {}

inline void barrier_arrive(Shared barrier) {
  machine::barrier_arrive(barrier.offset, machine::kOwnBlock, 0);
}

inline void barrier_arrive_at(Shared barrier, int rank) {
  machine::barrier_arrive(barrier.offset, rank, 0);
}

inline void barrier_arrive_expecting(Shared barrier, int bytes) {
  machine::barrier_arrive(barrier.offset, machine::kOwnBlock, bytes);
}

inline void barrier_wait(Shared barrier, int parity) {
  machine::barrier_wait(barrier.offset, parity);
}

}  // namespace gemmary::arch
