// Counters in global memory, by which blocks hand one another their results.
#pragma once

#include "layout/element.cuh"

namespace gemmary::arch {

// Adds one and returns the count before. Whoever sees the new count sees this thread's earlier
// writes, and those of the threads that it has synchronised with.
GEMMARY_DEVICE int count_up(s32* counter) {
  int before;
  asm volatile("atom.acq_rel.gpu.global.add.s32 %0, [%1], 1;"
               : "=r"(before)
               : "l"(counter)
               : "memory");
  return before;
}

GEMMARY_DEVICE int read_count(const s32* counter) {
  int count;
  asm volatile("ld.acquire.gpu.global.s32 %0, [%1];" : "=r"(count) : "l"(counter) : "memory");
  return count;
}

// Spins until the counter has that count. Safe only if whoever counts is already running.
GEMMARY_DEVICE void await_count(const s32* counter, int count) {
  while (read_count(counter) != count) __nanosleep(40);
}

}  // namespace gemmary::arch
