// Atomic counters. A wait for a block that is not resident shows as a deadlock.
#pragma once

#include "emulator/machine/memory.h"

namespace gemmary::machine {

int count_up(int* counter) {
  maybe_yield();
  wake(cluster->spinners);
  return (*static_cast<int*>(write_global(counter, 4)))++;
}

int read_count(const int* counter) {
  maybe_yield();
  return *static_cast<const int*>(read_global(counter, 4));
}

void await_count(const int* counter, int count) {
  while (read_count(counter) != count) wait_among(cluster->spinners, "a counter in global memory");
}

}  // namespace gemmary::machine
