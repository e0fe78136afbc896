// fp8 or int8 by wgmma, with sums promoted to f32 after each block of their scales, and at least
// after every 128 of K. For fp8, the instruction itself keeps only about 14 bits of a sum.
#pragma once

#include "arch/mma.cuh"
#include "arch/wgmma.cuh"
#include "layout/conjugation.cuh"
#include "mainloop/box_stage.cuh"
#include "warp/registers.cuh"

namespace gemmary {

// One warpgroup's sums. The tensor cores work for another warpgroup while this one adds.
template <class Config>
class PromotedWarpgroup {
  using Instruction = typename Config::Instruction;
  using Place = typename Config::Place;
  using Stage = BoxStage<Config>;
  using OfA = typename Config::A::Scales;
  using OfB = typename Config::B::Scales;
  static constexpr int kSums = Instruction::kRegisters, kDepth = Config::Tile::kK;
  static constexpr bool kIsScaled = OfA::kVariesAlongK || OfB::kVariesAlongK;
  static constexpr int kRun = kIsScaled ? common_run<kDepth | 128, OfA, OfB>() : 128;
  // The neighbouring sums of a band that may have one scale for each of the thread's two lines.
  static constexpr int kAlike = Config::kSwapsOperands || Stage::ScalesOfB::kRun < 32
                                    ? kSums
                                    : min(+kSums, Stage::ScalesOfB::kRun / 2);

 public:
  static constexpr bool kRunsAhead = false;
  static constexpr int kUnrolledStages = 2;

  static GEMMARY_DEVICE void begin(Place) {}

  GEMMARY_DEVICE PromotedWarpgroup(const typename Config::Params& params, const Work& work,
                                   Place place)
      : place_(place),
        a_(Place::A::describe(place.start_of_a())),
        b_(Place::B::describe(place.start_of_b())),
        of_a_(params, work.origin.row, place.origin().row),
        of_b_(params, Stage::first_column(work), place.origin().column) {}

  template <int N>
  GEMMARY_DEVICE void multiply(Shared stage, int k_tile, Width<N>) {
    const u64 a = a_ + stage.offset / 16, b = b_ + stage.offset / 16;
#pragma unroll
    for (int first = 0; first < kDepth; first += kRun) {
#pragma unroll
      for (int band = 0; band < Place::kBands; ++band) {
        const auto scale_of = [&](int i) { return scale_at(stage, k_tile, first, band, i); };
        // A load that came after a wgmma would queue behind that one's own.
        f32 early[kSums / kAlike][2];
#pragma unroll
        for (int i = 0; i < 2 * kSums / kAlike; ++i)
          early[i / 2][i % 2] = scale_of(i / 2 * kAlike + i % 2 * 2);
        pin_first<N / 2>(terms_);
        arch::wgmma_fence();
#pragma unroll
        for (int k = first; k < first + kRun; k += Instruction::kK) {
          if (k >= kDepth) continue;
          Instruction::template issue<N>(terms_, a + place_.step_in_a(band, k) / 16,
                                         b + place_.step_in_b(k) / 16, k > first);
        }
        arch::wgmma_commit();
        arch::wgmma_wait<0>();
        pin_first<N / 2>(terms_);
#pragma unroll
        for (int i = 0; i < N / 2; ++i) {
          const f32 scale = has_early_scale(band, i) ? early[i / kAlike][i / 2 % 2] : scale_of(i);
          sums_[band][i] = arch::multiply_add(f32(terms_[i]), scale, sums_[band][i]);
        }
      }
    }
    // The stage is about to be released for the whole warp.
    if constexpr (kIsScaled) arch::sync_warp();
  }

  GEMMARY_DEVICE void collect(typename Place::Result& result, Conjugation conjugation) const {
    Place::collect(result, conjugation, [&](int band, int i) { return sums_[band][i]; });
  }

 private:
  // For the i-th sum in a band's registers. The compiler loads what several share only once.
  GEMMARY_DEVICE f32 scale_at(Shared stage, int k_tile, int k, int band, int i) const {
    constexpr int kRows = Config::kSwapsOperands ? 2 : 1, kColumns = 3 - kRows;
    const MatrixCoord step = Place::step_of(band, i);
    return of_a_.template at<kRows>(stage, k_tile, k, 0, step.row) *
           of_b_.template at<kColumns>(stage, k_tile, k, Place::range_of(band, i), step.column);
  }

  static GEMMARY_DEVICE constexpr bool has_early_scale(int band, int i) {
    const int leader = i / kAlike * kAlike + (i & 2);
    const MatrixCoord step = Place::step_of(band, i), first = Place::step_of(band, leader);
    return Place::range_of(band, i) == Place::range_of(band, leader) &&
           Stage::ScalesOfA::is_shared(step.row, first.row) &&
           Stage::ScalesOfB::is_shared(step.column, first.column);
  }

  Place place_;
  u64 a_, b_;
  typename Stage::ScalesOfA of_a_;
  typename Stage::ScalesOfB of_b_;
  typename Instruction::Register terms_[kSums] = {};
  f32 sums_[Place::kBands][kSums] = {};
};

}  // namespace gemmary
