// Where a job's stages come from when groups cut the rows. mainloop/box_sources.cuh explains the
// members.
#pragma once

#include "mainloop/box_sources.cuh"
#include "mainloop/gathered_tile.cuh"

namespace gemmary {

// A group may have far fewer rows than a tile, so A comes in strips, and only in those that it
// needs. The last may have some of the next group's rows, which reach only sums that are dropped.
template <class Config>
class GroupedRowsSources : BoxSources<Config> {
  using Base = BoxSources<Config>;
  using Params = typename Config::Params;
  using Stage = BoxStage<Config>;
  using A = typename Stage::A;
  static constexpr u32 kStripRows = Config::A::kBoxRows;

 public:
  static constexpr bool kMayGather = true;

  static GEMMARY_DEVICE int gathering_threads(const Params& params) {
    return params.gather.data ? 32 * kGatheringWarps : 0;
  }

  GEMMARY_DEVICE GroupedRowsSources(const Params& params, const Work& work)
      : Base(params, work),
        strips_(params.gather.data
                    ? 0
                    : (work.end.row - work.origin.row + kStripRows - 1) / kStripRows) {}

  GEMMARY_DEVICE int bytes(int /*k_tile*/) const {
    return strips_ * A{kStripRows}.bytes() + Base::bytes_beside_a();
  }

  // Nothing is known of a job until the kernel before this one has ended.
  GEMMARY_DEVICE void prefetch(const Work&) const {}

  GEMMARY_DEVICE void load(Shared stage, int k_tile, Shared barrier) const {
    Base::load_beside_a(stage, k_tile, barrier);
    typename A::Source strip = Base::a_;
#pragma unroll 1
    for (int i = 0; i < strips_; ++i, strip.ranges[0].origin += kStripRows)
      A{}.load(stage + Stage::kOffsetOfA + i * kStripRows * A::kSpan, strip, k_tile, barrier);
  }

  class Gatherer {
   public:
    GEMMARY_DEVICE Gatherer(const Params& params, const Work& work, int warp)
        : params_(params), a_(warp) {
      const Span rows{work.origin.row, work.end.row};
      a_.fetch(params.gather, rows);
      a_.look_up(params.a, params.gather, "gather", rows);
    }

    GEMMARY_DEVICE void copy(Shared stage, int k_tile) const {
      a_.copy(stage + Stage::kOffsetOfA, params_.a, {k_tile * Config::Tile::kK, params_.problem.k});
    }

   private:
    const Params& params_;
    GatheredTile<A> a_;
  };

 private:
  int strips_;
};

}  // namespace gemmary
