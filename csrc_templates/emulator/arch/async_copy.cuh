// The emulator's twin of arch/async_copy.cuh.
#pragma once

#include "arch/memory.cuh"

namespace gemmary::arch {

using machine::commit_copies;

template <int Bytes>
void copy_async(Shared to, const void* from, int valid_bytes) {
  static_assert(Bytes == 4 || Bytes == 8 || Bytes == 16);
  machine::copy_async(to.offset, from, Bytes, valid_bytes);
}

template <int Pending>
void await_copies() {
  machine::await_copies(Pending);
}

inline void arrive_after_copies(Shared barrier) { machine::arrive_after_copies(barrier.offset); }

}  // namespace gemmary::arch
