// Copies an operand of any strides into rows that start on 16 bytes.
#pragma once

#include "arch/memory.cuh"
#include "arch/thread.cuh"
#include "layout/convert.cuh"
#include "scheduler/tiling.cuh"

namespace gemmary {

// A tile here is one 16-byte vector of the copy. The host orders them so that a warp's reads are
// neighbours in the original.
template <class Config>
class Repack {
  using Params = typename Config::Params;
  using Element = typename Config::Element;
  static constexpr int kVector = 16 / sizeof(Element);
  static constexpr int kInFlight = max(1, min(4, 16 / kVector));

 public:
  static GEMMARY_DEVICE void run(const Params& params) {
    const u32 threads = Config::kThreads * arch::block_count();
    const u32 warp = arch::thread_index() / 32 * arch::block_count() + arch::block_index();
    arch::await_previous_kernel();
    for (u32 first = 32 * warp + arch::thread_index() % 32; first < params.tiling.tile_count();
         first += kInFlight * threads) {
      Element elements[kInFlight][kVector];
      Element* destinations[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i)
        destinations[i] = fetch(params, first + i * threads, elements[i]);
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        if (destinations[i])
          arch::store_global(destinations[i], pack<Element, kVector>(elements[i]));
      }
    }
  }

 private:
  // Returns where the vector goes, or null if there is no such vector.
  static GEMMARY_DEVICE Element* fetch(const Params& params, u32 tile,
                                       Element (&elements)[kVector]) {
    const bool exists = tile < params.tiling.tile_count();
    const Batch batch = params.tiling.batch_of(tile);
    const MatrixCoord at = params.tiling.position_of(tile) * MatrixCoord{1, kVector};
    const int count = exists ? params.problem.n - at.column : 0;
    const Element* from = params.original.address(batch, at);
#pragma unroll
    for (int i = 0; i < kVector; ++i, from += params.original.column_stride) {
      elements[i] = i < count ? arch::load_global<Element>(from) : Element{};
    }
    return exists ? params.copy.address(batch, at) : nullptr;
  }
};

}  // namespace gemmary
