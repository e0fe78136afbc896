// Checked access to shared and global memory.
#pragma once

#include "emulator/machine/banks.h"
#include "emulator/machine/threads.h"

namespace gemmary::machine {

inline unsigned char* shared_bytes(Block& block, Offset offset, size_t bytes, int alignment) {
  check_deadline();
  if (offset + bytes > block.shared.size()) {
    fault("out-of-bounds access to %zu bytes at offset %u of %zu in shared memory", bytes, offset,
          block.shared.size());
  }
  if (offset & (alignment - 1)) {
    fault("misaligned access to shared memory: offset %u is no multiple of %d", offset, alignment);
  }
  return &block.shared[offset];
}

inline unsigned char* global_bytes(uint64_t address, size_t bytes, int alignment, bool writes) {
  check_deadline();
  const char* access = writes ? "write" : "read";
  if (address & (alignment - 1)) {
    fault("misaligned %s of global memory: %#llx is no multiple of %d", access,
          (unsigned long long)address, alignment);
  }
  for (size_t i = 0; i < cluster->request.region_count; ++i) {
    const Region& region = cluster->request.regions[i];
    if (region.begin <= address && address < region.end && bytes <= region.end - address &&
        (region.writable || !writes)) {
      return reinterpret_cast<unsigned char*>(address);
    }
  }
  fault("out-of-bounds %s of %zu bytes at %#llx in global memory", access, bytes,
        (unsigned long long)address);
}

inline unsigned char* write_shared_as(const Thread& thread, Offset offset, int bytes) {
  unsigned char* place = shared_bytes(*thread.block, offset, bytes, bytes);
  for (int i = 0; i < bytes; i += 4) {
    thread.block->writers[(offset + i) / 4] = {&thread, thread.proxy_fences};
  }
  return place;
}

const void* read_shared(Offset offset, int bytes, int rank) {
  note_access(__builtin_return_address(0), offset, bytes);
  return shared_bytes(block_at(rank), offset, bytes, bytes);
}

void require_alignment(Offset offset, int alignment) {
  shared_bytes(*running->block, offset, 0, alignment);
}

void* write_shared(Offset offset, int bytes) {
  note_access(__builtin_return_address(0), offset, bytes);
  return write_shared_as(*running, offset, bytes);
}

const void* read_global(const void* address, int bytes) {
  return global_bytes(reinterpret_cast<uint64_t>(address), bytes, bytes, false);
}

void* write_global(void* address, int bytes) {
  return global_bytes(reinterpret_cast<uint64_t>(address), bytes, bytes, true);
}

// The launch goes on, as it would on a GPU, and reports the first such mistake if all else is well.
void expect_within(const char* name, int place, long long value, long long low, long long high) {
  if ((low <= value && value <= high) || (!mistake.empty() && place >= mistakes_place)) return;
  mistakes_place = place;
  mistake = std::string("operand: ") + name + "[" + std::to_string(place) + "] is " +
            std::to_string(value) + ", but must be from " + std::to_string(low) + " to " +
            std::to_string(high);
}

void fence_async_proxy() { ++running->proxy_fences; }

// A 16-byte chunk as TMA and wgmma read it. They see ordinary stores only after a proxy fence.
inline const unsigned char* read_chunk_async(Block& block, Offset offset) {
  const unsigned char* chunk = shared_bytes(block, offset, 16, 16);
  for (int word = 0; word < 4; ++word) {
    const Writer& writer = block.writers[offset / 4 + word];
    if (writer.thread && writer.thread->proxy_fences == writer.proxy_fences) {
      fault("an asynchronous read of offset %u, which thread %d wrote with no proxy fence after",
            offset, writer.thread->index);
    }
  }
  return chunk;
}

// Each 16-byte chunk moves within its span, by the number of its 128-byte line.
inline Offset swizzled(Offset offset, unsigned span) {
  return offset ^ (offset >> 7 & (span / 16 - 1)) << 4;
}

}  // namespace gemmary::machine
