// The emulator's twin of arch/thread.cuh.
#pragma once

#include "layout/element.cuh"

namespace gemmary::arch {

using machine::arrive_among;
using machine::block_count;
using machine::block_index;
using machine::sync_block;
using machine::sync_cluster;
using machine::sync_threads;
using machine::thread_index;

inline void sync_warp() { machine::meet_warp("sync_warp"); }

template <class T>
T shuffle(T value, int source_lane, int width = 32) {
  struct Lane {
    T sent, received;
    int source;
  } mine{value, value, (thread_index() & (32 - width)) + (source_lane & (width - 1))};
  const auto exchange = [](void* const* lanes) {
    for (int i = 0; i < 32; ++i) {
      Lane& lane = *static_cast<Lane*>(lanes[i]);
      lane.received = static_cast<Lane*>(lanes[lane.source])->sent;
    }
  };
  machine::meet_warp("a shuffle", exchange, &mine);
  return mine.received;
}

inline u32 lanes_where(bool condition) {
  const auto vote = [](void* const* lanes) {
    u32 all = 0;
    for (int i = 0; i < 32; ++i) all |= *static_cast<u32*>(lanes[i]) << i;
    for (int i = 0; i < 32; ++i) *static_cast<u32*>(lanes[i]) = all;
  };
  u32 bits = condition;
  machine::meet_warp("a vote", vote, &bits);
  return bits;
}

inline bool any_lane(bool condition) { return lanes_where(condition); }

inline int count_bits(u32 bits) { return __builtin_popcount(bits); }

inline bool elect_lane() {
  machine::meet_warp("elect_lane");
  return thread_index() % 32 == 0;
}

template <int Registers>
void release_registers() {
  static_assert(Registers % 8 == 0 && Registers >= 24 && Registers <= 256);
  machine::meet_warp("setmaxnreg");
}

template <int Registers>
void claim_registers() {
  release_registers<Registers>();
}

// Launches run one after another here.
inline void await_previous_kernel() {}
inline void admit_next_kernel() {}

template <class T>
void pin(T&) {}

}  // namespace gemmary::arch
