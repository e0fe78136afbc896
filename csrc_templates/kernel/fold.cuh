// Joins the rows of a matrix of a reduction's partials into one, in a fixed order.
#pragma once

#include "arch/memory.cuh"
#include "arch/thread.cuh"
#include "epilogue/folds.cuh"
#include "layout/convert.cuh"
#include "scheduler/tiling.cuh"

namespace gemmary {

// A block takes 32 columns, and its warps take the rows in turn.
template <class Config>
class Fold {
  using Rule = typename Config::Rule;
  using Value = typename Rule::Value;
  static constexpr int kWarps = Config::kThreads / 32;

 public:
  static GEMMARY_DEVICE void run(const typename Config::Params& params) {
    const int warp = arch::thread_index() / 32, lane = arch::thread_index() % 32;
    const Batch batch = params.tiling.batch_of(arch::block_index());
    const int column = params.tiling.position_of(arch::block_index()).column * 32 + lane;
    const int rows = column < params.problem.n ? params.problem.m : 0;
    arch::await_previous_kernel();

    Value joined = Rule::identity();
#pragma unroll 8
    for (int row = warp; row < rows; row += kWarps) {
      joined = Rule::join(joined,
                          arch::load_global<Value>(params.partials.address(batch, {row, column})));
    }
    arch::store_shared(slot(warp, lane), joined);
    arch::sync_block();
    if (warp > 0 || column >= params.problem.n) return;
#pragma unroll
    for (int other = 1; other < kWarps; ++other) {
      joined = Rule::join(joined, arch::load_shared<Value>(slot(other, lane)));
    }
    arch::store_global(params.joined.address(batch, {0, column}),
                       convert<typename Config::Output>(joined));
  }

 private:
  static GEMMARY_DEVICE Shared slot(int warp, int lane) {
    return {u32((32 * warp + lane) * sizeof(Value))};
  }
};

}  // namespace gemmary
