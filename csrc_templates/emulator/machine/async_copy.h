// cp.async. The old contents go at once, and the new ones come only when they are waited for.
#pragma once

#include <algorithm>

#include "emulator/machine/mbarrier.h"

namespace gemmary::machine {

void copy_async(Offset to, const void* from, int bytes, int valid_bytes) {
  if (valid_bytes < 0 || valid_bytes > bytes)
    fault("cp.async cannot read %d of %d bytes", valid_bytes, bytes);
  if (valid_bytes) global_bytes(reinterpret_cast<uint64_t>(from), valid_bytes, bytes, false);
  note_access(__builtin_return_address(0), to, bytes);
  memset(write_shared_as(*running, to, bytes), kPoison, bytes);
  running->copies.add({to, from, bytes, valid_bytes});
}

void commit_copies() { running->copies.commit(); }

inline void land(const AsyncCopy& copy) {
  unsigned char* to = write_shared_as(*running, copy.to, copy.bytes);
  memset(to, 0, copy.bytes);
  if (copy.valid_bytes) memcpy(to, copy.from, copy.valid_bytes);
}

void await_copies(int pending) { running->copies.finish_all_but(pending, land); }

void arrive_after_copies(Offset barrier) {
  maybe_yield();
  running->copies.commit();
  running->copies.finish_all_but(0, [](const AsyncCopy& copy) {
    land(copy);
    std::fill_n(&running->block->writers[copy.to / 4], copy.bytes / 4, Writer{});
  });
  barrier_arrive(barrier, kOwnBlock, 0);
}

}  // namespace gemmary::machine
