// `math: split` by wgmma: three f16 products for each run of K, which are then added up in f32.
#pragma once

#include "arch/mma.cuh"
#include "layout/decomposed.cuh"
#include "warp/group_place.cuh"

namespace gemmary {

template <class Config>
class SplitWarpgroup {
  using Instruction = typename Config::Instruction;
  using Place = GroupPlace<Config>;
  using Stage = BoxStage<Config>;
  static constexpr int kSums = Instruction::kRegisters, kColumns = 2 * kSums;
  // Left alone, two warpgroups fall in step, and the tensor cores idle while both add up.
  static constexpr bool kTakesTurns = Config::kWarpsPerTile == 8;
  static constexpr int kFirstTurn = 2;
  // Each operand has one row of scales in a stage, with one for each of the tile's lines.
  static constexpr int kScalesOfA = Config::A::Scales::kOffset,
                       kScalesOfB = Config::B::Scales::kOffset;
  static_assert(Place::kBands == 1 && Config::Tile::kK == decomposed::kRun);

 public:
  static constexpr bool kRunsAhead = false;
  static constexpr int kUnrolledStages = 1;

  // Sets up the turns. It is called once, before the first tile.
  static GEMMARY_DEVICE void begin(Place place) {
    if (place.warp >= 4) pass_turn(1);
  }

  GEMMARY_DEVICE SplitWarpgroup(const typename Config::Params&, const Work&, Place place)
      : a_(Place::A::describe(place.start_of_a())),
        b_(Place::B::describe(place.start_of_b())),
        group_(place.warp / 4),
        row_(place.corner().row * Place::kParts + place.warp % 4 * 16 + lane() / 4),
        first_column_(place.corner().column * Place::kParts) {}

  // Adds one stage's product to the sums. Tensor cores truncate, which biases a sum of one sign.
  // Adding up the large terms twice in each run keeps that under f32's own rounding. The first time
  // hides behind the small terms.
  GEMMARY_DEVICE void multiply(Shared stage, int /*k_tile*/, Width<kColumns>) {
    const u64 a = a_ + stage.offset / 16, b = b_ + stage.offset / 16;
    const bool falls_back = needs_fallback(stage);
    if constexpr (kTakesTurns) arch::sync_threads(kFirstTurn + group_, 256);
    if (falls_back) {
      pass_turn(group_);
      return add_by_lanes(stage);
    }
    start_large_terms(a, b);
    start_small_terms(a, b);
    arch::wgmma_wait<1>();
    pin_all(large_);
    add_scaled(stage, [&](int i) { return large_[i]; });
    start_large_terms(a + 4, b + 4);
    pass_turn(group_);
    arch::wgmma_wait<0>();
    pin_all(large_);
    pin_all(small_);
    add_scaled(stage, [&](int i) {
      return arch::multiply_add(small_[i], decomposed::kLowUnit, large_[i]);
    });
    arch::sync_warp();
  }

  GEMMARY_DEVICE void collect(typename Place::Result& result, Conjugation conjugation) const {
    Place::collect(result, conjugation, [&](int, int i) { return sums_[i]; });
  }

 private:
  static GEMMARY_DEVICE void pass_turn(int group) {
    if constexpr (kTakesTurns) arch::arrive_among(kFirstTurn + 1 - group, 256);
  }

  static GEMMARY_DEVICE int lane() { return arch::thread_index() % 32; }
  static GEMMARY_DEVICE f32 scale_at(Shared scales, int line) {
    return arch::load_shared<f32>(scales + 4 * line);
  }
  GEMMARY_DEVICE int own_column(int first) const {
    return first_column_ + min(first + lane(), kColumns - 1);
  }

  // Whether any run in the stage has a negative scale. Every warp looks at all of the warpgroup's
  // lines, since they must agree about wgmma.
  GEMMARY_DEVICE bool needs_fallback(Shared stage) const {
    const auto rows =
        arch::load_shared<Vector<f32, 2>>(stage + kScalesOfA + 4 * (row_ / 64 * 64) + 8 * lane());
    bool found = rows[0] < 0 || rows[1] < 0;
#pragma unroll
    for (int first = 0; first < kColumns; first += 32) {
      found |= scale_at(stage + kScalesOfB, own_column(first)) < 0;
    }
    return arch::any_lane(found);
  }

  GEMMARY_DEVICE void start_large_terms(u64 a, u64 b) {
    pin_all(large_);
    arch::wgmma_fence();
    Instruction::template issue<kColumns>(large_, a, b, false);
    Instruction::template issue<kColumns>(large_, a + 2, b + 2, true);
    arch::wgmma_commit();
  }

  // Issues highs times lows, both ways round. The lows are the second box of each tile.
  GEMMARY_DEVICE void start_small_terms(u64 a, u64 b) {
#pragma unroll
    for (int step = 0; step < 8; step += 2) {
      Instruction::template issue<kColumns>(small_, a + step, b + step + Stage::B::kBoxBytes / 16,
                                            step > 0);
      Instruction::template issue<kColumns>(small_, a + step + Stage::A::kBoxBytes / 16, b + step,
                                            true);
    }
    arch::wgmma_commit();
  }

  template <class Term>
  GEMMARY_DEVICE void add_scaled(Shared stage, Term term) {
    const f32 row_scales[2] = {scale_at(stage + kScalesOfA, row_),
                               scale_at(stage + kScalesOfA, row_ + 8)};
    const Shared scales = stage + kScalesOfB + 4 * (first_column_ + lane() % 4 * 2);
#pragma unroll
    for (int first = 0; first < kSums; first += 4) {
      const auto column_scales = arch::load_shared<Vector<f32, 2>>(scales + 8 * first);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        f32& sum = sums_[first + i];
        sum = arch::multiply_add(term(first + i) * row_scales[i / 2], column_scales[i % 2], sum);
      }
    }
  }

  // The f32 fallback: plain multiply-adds, for a stage in which some run could not be split.
  GEMMARY_DEVICE void add_by_lanes(Shared stage) {
#pragma unroll
    for (f32& term : large_) term = 0;
#pragma unroll 1
    for (int k = 0; k < decomposed::kRun; ++k) {
      const Shared scales = stage + kScalesOfA;
      const f32 a[2] = {value_at<typename Stage::A>(stage, scales, row_, k),
                        value_at<typename Stage::A>(stage, scales, row_ + 8, k)};
#pragma unroll
      for (int first = 0; first < kColumns; first += 32) {
        const f32 own = value_at<typename Stage::B>(stage + Stage::kOffsetOfB, stage + kScalesOfB,
                                                    own_column(first), k);
#pragma unroll
        for (int j = 0; j < 8; ++j) {
          if (first + 4 * j >= kColumns) continue;
          const f32 b = arch::shuffle(own, j / 2 * 8 + lane() % 4 * 2 + j % 2);
          f32* terms = &large_[first / 2 + j / 2 * 4 + j % 2];
          terms[0] = arch::multiply_add(a[0], b, terms[0]);
          terms[2] = arch::multiply_add(a[1], b, terms[2]);
        }
      }
    }
#pragma unroll
    for (int i = 0; i < kSums; ++i) sums_[i] += large_[i];
    arch::sync_warp();
  }

  template <class Operand>
  static GEMMARY_DEVICE f32 value_at(Shared tile, Shared scales, int line, int k) {
    const Shared high = tile + SwizzledRows<128>::offset(line, 2 * k);
    return decomposed::decode(arch::load_shared<f16>(high),
                              arch::load_shared<f16>(high + Operand::kBoxBytes),
                              scale_at(scales, line));
  }

  u64 a_, b_;
  int group_;
  int row_, first_column_;  // as lines of the tiles
  f32 large_[kSums] = {}, small_[kSums] = {}, sums_[kSums] = {};
};

}  // namespace gemmary
