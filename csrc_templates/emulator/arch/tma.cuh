// The emulator's twin of arch/tma.cuh.
#pragma once

#include "arch/memory.cuh"
#include "layout/tensor_map.cuh"

namespace gemmary::arch {

using machine::commit_box_stores;
using machine::fence_async_proxy;

inline void prefetch_map(const TensorMap&) {}
inline void prefetch_box(const Box&) {}

inline machine::Box placed(const Box& box, Shared place) {
  return {&box.map,
          {box.corner.column, box.corner.row, box.batch.inner, box.batch.outer},
          place.offset};
}

inline void load_box(Shared to, const Box& box, Shared barrier) {
  machine::load_box(placed(box, to), barrier.offset, 0);
}

inline void multicast_box(Shared to, const Box& box, Shared barrier, u16 ranks) {
  machine::load_box(placed(box, to), barrier.offset, ranks);
}

inline void store_box(const Box& box, Shared from) { machine::store_box(placed(box, from)); }

template <int Pending>
void await_box_stores() {
  machine::await_box_stores(Pending);
}

}  // namespace gemmary::arch
