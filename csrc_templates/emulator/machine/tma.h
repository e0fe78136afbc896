// The copy engine. A load lands only when no thread can run, and one is waiting for it.
#pragma once

#include <algorithm>

#include "emulator/machine/mbarrier.h"

namespace gemmary::machine {

// As gemmary/emulator/tensor_maps.py encodes it.
struct TensorMap {
  uint64_t address, element_size, extents[4], byte_strides[3], box_columns, box_rows,
      rounds_to_tf32;
};

inline const TensorMap& map_of(const Box& box) { return *static_cast<const TensorMap*>(box.map); }
inline unsigned span_of(const TensorMap& map) { return map.box_columns * map.element_size; }

// Rows of any other length are not swizzled.
inline unsigned swizzle_of(const TensorMap& map) {
  const unsigned span = span_of(map);
  return span == 32 || span == 64 || span == 128 ? span : 16;
}

inline void check_box(const Box& box, Block& block) {
  const TensorMap& map = map_of(box);
  if (!map.address) fault("TMA was given a tensor map that was never encoded");
  if (box.corner[0] * map.element_size % 16) {
    fault("misaligned TMA box: column %d does not start on 16 bytes", box.corner[0]);
  }
  shared_bytes(block, box.place, span_of(map) * map.box_rows, 8 * swizzle_of(map));
}

// Calls visit(shared offset, global address, how many of the bytes are in the tensor) by chunks.
template <class Visit>
void for_each_chunk(const Box& box, Visit visit) {
  const TensorMap& map = map_of(box);
  const unsigned span = span_of(map);
  for (unsigned row = 0; row < map.box_rows; ++row) {
    uint64_t address = map.address;
    bool inside = true;
    for (int axis = 1; axis < 4; ++axis) {
      const int64_t at = int64_t(box.corner[axis]) + (axis == 1 ? row : 0);
      inside &= at >= 0 && uint64_t(at) < map.extents[axis];
      address += at * map.byte_strides[axis - 1];
    }
    for (unsigned byte = 0; byte < span; byte += 16) {
      const int64_t start = box.corner[0] * int64_t(map.element_size) + byte;
      const int64_t left = int64_t(map.extents[0] * map.element_size) - start;
      visit(swizzled(box.place + row * span + byte, swizzle_of(map)), address + start,
            inside && start >= 0 ? int(std::clamp<int64_t>(left, 0, 16)) : 0);
    }
  }
}

inline void start_box_load(const Box& box, Offset barrier, Block& to) {
  check_box(box, to);
  mbarrier_in(to, barrier);
  // The old contents may go at once, and the new ones come as late as they can.
  const size_t bytes = span_of(map_of(box)) * map_of(box).box_rows;
  memset(&to.shared[box.place], kPoison, bytes);
  std::fill_n(&to.writers[box.place / 4], bytes / 4, Writer{});
  cluster->box_loads.push_back({box, &to, barrier, running});
}

void load_box(const Box& box, Offset barrier, unsigned ranks) {
  if (!ranks) return start_box_load(box, barrier, *running->block);
  for (int rank = 0; ranks >> rank; ++rank) {
    if (ranks >> rank & 1) start_box_load(box, barrier, block_at(rank));
  }
}

inline void round_chunk_to_tf32(unsigned char* chunk) {
  unsigned words[4];
  memcpy(words, chunk, 16);
  for (unsigned& bits : words) {
    const bool is_nan = (bits & 0x7fffffff) > 0x7f800000;
    bits = (is_nan ? 0x7fffffff : bits + 0xfff + (bits >> 13 & 1)) & ~0x1fffu;
  }
  memcpy(chunk, words, 16);
}

// False if no thread is waiting for any load.
inline bool finish_one_box_load() {
  auto& loads = cluster->box_loads;
  const auto awaited = std::find_if(loads.begin(), loads.end(), [](const BoxLoad& load) {
    return !load.to->mbarriers[load.barrier].waiters.empty();
  });
  if (awaited == loads.end()) return false;
  const BoxLoad load = *awaited;
  loads.erase(awaited);
  running = load.issuer;
  Mbarrier& barrier = load.to->mbarriers[load.barrier];
  for_each_chunk(load.box, [&](Offset offset, uint64_t address, int bytes) {
    memset(&load.to->shared[offset], 0, 16);
    if (bytes) memcpy(&load.to->shared[offset], global_bytes(address, bytes, 16, false), bytes);
    if (map_of(load.box).rounds_to_tf32) round_chunk_to_tf32(&load.to->shared[offset]);
    barrier.bytes -= 16;
  });
  end_phase_if_complete(barrier);
  return true;
}

void store_box(const Box& box) {
  check_box(box, *running->block);
  for_each_chunk(box,
                 [](Offset offset, uint64_t, int) { read_chunk_async(*running->block, offset); });
  running->box_stores.add(box);
}

void commit_box_stores() { running->box_stores.commit(); }

void await_box_stores(int pending) {
  running->box_stores.finish_all_but(pending, [](const Box& box) {
    for_each_chunk(box, [](Offset offset, uint64_t address, int bytes) {
      // The hardware may write all of a chunk that is partly inside.
      if (bytes) memcpy(global_bytes(address, 16, 16, true), &running->block->shared[offset], 16);
    });
  });
}

}  // namespace gemmary::machine
