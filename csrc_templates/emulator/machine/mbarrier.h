// Barriers with phases and byte counts.
#pragma once

#include "emulator/machine/memory.h"

namespace gemmary::machine {

inline Mbarrier& mbarrier_in(Block& block, Offset offset) {
  const auto found = block.mbarriers.find(offset);
  if (found == block.mbarriers.end()) {
    fault("no mbarrier has been initialised at offset %u of block %d", offset, block.index);
  }
  return found->second;
}

inline void end_phase_if_complete(Mbarrier& barrier) {
  if (barrier.missing || barrier.bytes) return;
  barrier.missing = barrier.arrivals;
  barrier.parity ^= 1;
  wake(barrier.waiters);
}

void barrier_init(Offset offset, int arrivals) {
  shared_bytes(*running->block, offset, 8, 8);
  if (arrivals < 1 || arrivals >= 1 << 20) fault("an mbarrier cannot count %d arrivals", arrivals);
  running->block->mbarriers[offset] = {arrivals, arrivals};
}

void barrier_arrive(Offset offset, int rank, int expected_bytes) {
  maybe_yield();
  Mbarrier& barrier = mbarrier_in(block_at(rank), offset);
  if (!barrier.missing) fault("one arrival too many at the mbarrier at offset %u", offset);
  barrier.bytes += expected_bytes;
  --barrier.missing;
  end_phase_if_complete(barrier);
}

void barrier_wait(Offset offset, int parity) {
  maybe_yield();
  Mbarrier& barrier = mbarrier_in(*running->block, offset);
  // Looking again after waking catches a thread that has fallen two phases behind.
  while (barrier.parity == parity) wait_among(barrier.waiters, "an mbarrier");
}

}  // namespace gemmary::machine
