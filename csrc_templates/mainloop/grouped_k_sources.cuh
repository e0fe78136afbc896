// Where a job's stages come from when groups cut K. mainloop/box_sources.cuh explains the members.
#pragma once

#include "mainloop/box_sources.cuh"
#include "mainloop/gathered_tile.cuh"

namespace gemmary {

// Past a group's end both operands must read as zero, since the next group may have a NaN. TMA
// cannot stop there, so a last step that is partial is gathered, whether or not there are indices.
template <class Config>
class GroupedKSources : BoxSources<Config> {
  using Base = BoxSources<Config>;
  using Params = typename Config::Params;
  using Stage = BoxStage<Config>;
  using A = typename Stage::A;
  using B = typename Stage::B;
  static constexpr int kDepth = Config::Tile::kK;

 public:
  static constexpr bool kMayGather = true;

  static GEMMARY_DEVICE int gathering_threads(const Params&) { return 32 * kGatheringWarps; }

  GEMMARY_DEVICE GroupedKSources(const Params& params, const Work& work)
      : Base(params, work), span_(work.k_span) {
    Base::a_.k_shift = Base::b_.k_shift = span_.start;
  }

  GEMMARY_DEVICE int bytes(int k_tile) const {
    const Span step = step_of(span_, k_tile);
    return (is_gathered(Base::params_.scatter, step) ? 0 : A::kTileBytes) +
           (is_gathered(Base::params_.gather, step) ? 0 : B::kTileBytes);
  }

  GEMMARY_DEVICE void prefetch(const Work&) const {}

  GEMMARY_DEVICE void load(Shared stage, int k_tile, Shared barrier) const {
    const Span step = step_of(span_, k_tile);
    if (!is_gathered(Base::params_.scatter, step))
      A{}.load(stage + Stage::kOffsetOfA, Base::a_, k_tile, barrier);
    if (!is_gathered(Base::params_.gather, step))
      B{}.load(stage + Stage::kOffsetOfB, Base::b_, k_tile, barrier);
  }

  class Gatherer {
   public:
    GEMMARY_DEVICE Gatherer(const Params& params, const Work& work, int warp)
        : params_(params),
          span_(work.k_span),
          origin_{work.origin.row, Stage::first_column(work)},
          a_(warp),
          b_(warp) {
      a_.fetch(params.scatter, step_of(span_, work.k_begin));
      b_.fetch(params.gather, step_of(span_, work.k_begin));
    }

    // The next step's indices go first. A load behind the copies would return only when they had.
    GEMMARY_DEVICE void copy(Shared stage, int k_tile) {
      const Span step = step_of(span_, k_tile), next = step_of(span_, k_tile + 1);
      if (is_gathered(params_.scatter, step)) {
        a_.look_up(params_.a, params_.scatter, "scatter", step);
        a_.fetch(params_.scatter, next);
        a_.copy(stage + Stage::kOffsetOfA, params_.a, {origin_.row, params_.problem.m});
      }
      if (is_gathered(params_.gather, step)) {
        const int columns = params_.problem.n * kColumnsPerOutput<typename Config::Pairing>;
        b_.look_up(params_.b, params_.gather, "gather", step);
        b_.fetch(params_.gather, next);
        b_.copy(stage + Stage::kOffsetOfB, params_.b, {origin_.column, columns});
      }
    }

   private:
    const Params& params_;
    Span span_;
    MatrixCoord origin_;
    GatheredTile<A> a_;
    GatheredTile<B> b_;
  };

 private:
  static GEMMARY_DEVICE Span step_of(Span group, int k_tile) {
    const int start = group.start + k_tile * kDepth;
    return {start, min(start + kDepth, group.end)};
  }

  static GEMMARY_DEVICE bool is_gathered(const Indices& indices, Span step) {
    return indices.data || step.length() < kDepth;
  }

  Span span_;
};

}  // namespace gemmary
