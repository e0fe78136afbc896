// Running totals over a block's threads.
#pragma once

#include "arch/memory.cuh"
#include "arch/thread.cuh"

namespace gemmary {

// What all the threads before one have, and what the whole block has.
struct Scanned {
  int before, all;
};

// Joins each thread's value by an operation that 0 does not change. The whole block calls it, with
// a word of shared memory for each warp, which no other scan uses.
template <int Threads, class Join>
GEMMARY_DEVICE Scanned scan_block(int value, Shared words, Join join) {
  const int warp = arch::thread_index() / 32, lane = arch::thread_index() % 32;
#pragma unroll
  for (int step = 1; step < 32; step *= 2) {
    const int earlier = arch::shuffle(value, lane - step);
    if (lane >= step) value = join(earlier, value);
  }
  if (lane == 31) arch::store_shared(words + 4 * warp, value);
  const int previous = arch::shuffle(value, lane - 1);
  arch::sync_block();
  Scanned scanned{lane ? previous : 0, 0};
#pragma unroll
  for (int other = 0; other < Threads / 32; ++other) {
    const int total = arch::load_shared<int>(words + 4 * other);
    if (other < warp) scanned.before = join(total, scanned.before);
    scanned.all = join(scanned.all, total);
  }
  return scanned;
}

}  // namespace gemmary
