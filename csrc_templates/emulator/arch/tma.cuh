#pragma once

#include "arch/memory.cuh"
#include "layout/tensor_map.cuh"

namespace gemmary::arch {

using machine::commit_box_stores;
using machine::fence_async_proxy;

inline void prefetch_map(const TensorMap&) {}
inline void prefetch_box(const TensorMap&, Batch, MatrixCoord, u64) {}
inline u64 cache_policy(bool) { return 0; }

inline machine::Box box_of(const TensorMap& map, Batch batch, MatrixCoord at, Shared place) {
  return {&map, {at.column, at.row, batch.inner, batch.outer}, place.offset};
}

inline void load_box(Shared to, const TensorMap& map, Batch batch, MatrixCoord at, u64, Shared barrier) {
  machine::load_box(box_of(map, batch, at, to), barrier.offset, 0);
}

inline void multicast_box(Shared to, const TensorMap& map, Batch batch, MatrixCoord at, u64, Shared barrier, u16 ranks) {
  machine::load_box(box_of(map, batch, at, to), barrier.offset, ranks);
}

inline void store_box(const TensorMap& map, Batch batch, MatrixCoord at, Shared from) {
  machine::store_box(box_of(map, batch, at, from));
}

template <int Pending>
void await_box_stores() {
  machine::await_box_stores(Pending);
}

}  // namespace gemmary::arch
