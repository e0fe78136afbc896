// Waiting and waking: barriers among a warp's, a block's and a cluster's threads.
#pragma once

#include "emulator/machine/state.h"

namespace gemmary::machine {

int thread_index() { return running->index; }
int block_index() { return running->block->index; }
int block_count() { return cluster->request.blocks; }

inline void wait_among(Waiters& waiters, const char* what) {
  waiters.push_back(running);
  running->awaits = what;
  running->fiber.switch_to(cluster->scheduler);
}

inline void make_ready(Thread* thread) {
  const uint64_t delay = thread->slowness > 1 ? cluster->random() % thread->slowness : 0;
  cluster->ready.push({++cluster->clock + delay, thread});
}

inline void wake(Waiters& waiters) {
  for (Thread* thread : waiters) make_ready(thread);
  waiters.clear();
}

// With a seed, a thread that could go on may be overtaken all the same.
inline void maybe_yield() {
  check_deadline();
  if (cluster->request.seed && cluster->random() % 2) {
    make_ready(running);
    running->fiber.switch_to(cluster->scheduler);
  }
}

inline void gather(Waiters& waiters, int threads, const char* what) {
  if (int(waiters.size()) + 1 < threads) return wait_among(waiters, what);
  wake(waiters);
  maybe_yield();
}

// True for the last to come.
inline bool count_arrival(int barrier, int threads) {
  if (barrier < 1 || barrier > 15 || threads % 32) {
    fault("a named barrier is numbered 1 to 15 and counts whole warps");
  }
  Block& block = *running->block;
  if (++block.arrivals[barrier] < threads) return false;
  block.arrivals[barrier] = 0;
  wake(block.barriers[barrier]);
  maybe_yield();
  return true;
}

void arrive_among(int barrier, int threads) { count_arrival(barrier, threads); }

void sync_threads(int barrier, int threads) {
  if (!count_arrival(barrier, threads))
    wait_among(running->block->barriers[barrier], "a named barrier");
}

void sync_block() {
  gather(running->block->barriers[0], running->block->live_threads, "sync_block");
}
void sync_cluster() { gather(cluster->barrier, cluster->live_threads, "sync_cluster"); }

void meet_warp(const char* what, WarpAction act, void* argument) {
  Warp& warp = running_warp();
  if (!warp.waiters.empty() && warp.meeting != what && strcmp(warp.meeting, what)) {
    fault("it reached %s while the rest of its warp is at %s", what, warp.meeting);
  }
  warp.meeting = what;
  warp.arguments[running->index % 32] = argument;
  if (act && warp.waiters.size() == 31) act(warp.arguments);
  gather(warp.waiters, 32, what);
}

// The barriers of a block and of a cluster do not wait for threads that have gone.
inline void retire_thread() {
  Block& block = *running->block;
  if (running->box_stores.unfinished()) fault("it exited before TMA had read what it stores");
  if (running_warp().wgmmas.unfinished()) fault("it exited with a wgmma in flight");
  running->exited = true;
  if (--block.live_threads == int(block.barriers[0].size())) wake(block.barriers[0]);
  if (--cluster->live_threads == int(cluster->barrier.size())) wake(cluster->barrier);
  for (const BoxLoad& load : cluster->box_loads) {
    if (load.to == &block && !block.live_threads)
      fault("its block exited with a TMA load in flight");
  }
}

}  // namespace gemmary::machine
