// Joins the rows of a matrix of a reduction's partials into one, in a fixed order.
#pragma once

#include "arch/memory.cuh"
#include "arch/thread.cuh"
#include "epilogue/folds.cuh"
#include "layout/convert.cuh"
#include "scheduler/tiling.cuh"

namespace gemmary {

// A team of warps takes 32 columns, and its warps take the rows in turn. The host makes it the
// whole block, or one warp where there are few rows.
template <class Config>
class Fold {
  using Rule = typename Config::Rule;
  using Partial = typename Rule::Partial;
  static constexpr int kWarps = Config::kThreads / 32;

 public:
  static GEMMARY_DEVICE void run(const typename Config::Params& params) {
    const int thread = arch::thread_index(), team = params.tiling.strip_rows;
    const int width = Config::kThreads / team, member = thread / width;
    const Batch batch = params.tiling.batch_of(arch::block_index());
    const int column =
        params.tiling.position_of(arch::block_index()).column * width + thread % width;
    // A fold is too short to hide the start of a product behind it.
    arch::admit_next_kernel();
    arch::await_previous_kernel();

    const Span rows = column < params.problem.n ? rows_of(params, batch) : Span{};
    Partial joined = Rule::of_nothing();
#pragma unroll 16
    for (int row = rows.start + member; row < rows.end; row += team) {
      const Partial* partial = params.partials.address(batch, {row, column});
      joined = Rule::join(joined, arch::load_global<Partial>(partial));
    }
    if (team > 1) {
      arch::store_shared(slot(thread), joined);
      arch::sync_block();
      if (member > 0) return;
#pragma unroll
      for (int other = 1; other < kWarps; ++other)
        joined = Rule::join(joined, arch::load_shared<Partial>(slot(32 * other + thread)));
    }
    if (column >= params.problem.n) return;
    arch::store_global(params.joined.address(batch, {0, column}),
                       convert<typename Config::Output>(Rule::result(joined)));
  }

 private:
  // Groups of rows share one matrix of partials, in which each has those of its own tiles.
  static GEMMARY_DEVICE Span rows_of(const typename Config::Params& params, Batch batch) {
    if constexpr (Config::kIsByGroup) {
      const auto start_of = [&](int group) {
        return arch::load_global<s32>(params.tile_starts + group) * params.slots_per_tile;
      };
      return {start_of(batch.inner), start_of(batch.inner + 1)};
    } else {
      return {0, params.problem.m};
    }
  }

  static GEMMARY_DEVICE Shared slot(int thread) { return {u32(thread * sizeof(Partial))}; }
};

}  // namespace gemmary
