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
  static_assert(Place::kBands == 1 && Config::Tile::kK == decomposed::kRun);

 public:
  static constexpr bool kRunsAhead = false;

  GEMMARY_DEVICE explicit SplitWarpgroup(Place place)
      : a_(place.describe_a()),
        b_(place.describe_b()),
        row_(place.corner().row * Place::kParts + place.warp % 4 * 16 + lane() / 4),
        first_column_(place.corner().column * Place::kParts) {}

  GEMMARY_DEVICE void multiply(Shared stage) {
    start_products(a_ + stage.offset / 16, b_ + stage.offset / 16);
    const f32 row_scales[2] = {row_scale(stage, 0), row_scale(stage, 1)};
    bool sees_verbatim = row_scales[0] < 0 || row_scales[1] < 0;
#pragma unroll
    for (int first = 0; first < kColumns; first += 32) {
      sees_verbatim |= scale_at(stage + Stage::kScalesOfB, own_column(first)) < 0;
    }
    const bool is_slow = arch::any_lane(sees_verbatim);
    arch::wgmma_wait<0>();
    pin_all(large_);
    pin_all(small_);
    if (is_slow) {
      add_by_lanes(stage);
    } else {
      add_scaled(stage, row_scales);
    }
    arch::sync_warp();
  }

  GEMMARY_DEVICE void collect(typename Place::Result& result, Conjugation conjugation) const {
    Place::collect(result, conjugation, [&](int, int i) { return sums_[i]; });
  }

 private:
  static GEMMARY_DEVICE int lane() { return arch::thread_index() % 32; }
  static GEMMARY_DEVICE f32 scale_at(Shared scales, int line) {
    return arch::load_shared<f32>(scales + 4 * line);
  }
  GEMMARY_DEVICE f32 row_scale(Shared stage, int row) const {
    return scale_at(stage + Stage::kScalesOfA, row_ + 8 * row);
  }
  GEMMARY_DEVICE int own_column(int first) const {
    return first_column_ + least(first + lane(), kColumns - 1);
  }

  // The lows are the second box of each tile.
  GEMMARY_DEVICE void start_products(u64 a, u64 b) {
    constexpr int kLowA = Stage::A::kBoxBytes / 16, kLowB = Stage::B::kBoxBytes / 16;
    pin_all(large_);
    pin_all(small_);
    arch::wgmma_fence();
#pragma unroll
    for (int step = 0; step < 8; step += 2) {
      Instruction::issue(large_, a + step, b + step, step > 0);
      Instruction::issue(small_, a + step, b + step + kLowB, step > 0);
      Instruction::issue(small_, a + step + kLowA, b + step, true);
    }
    arch::wgmma_commit();
  }

  GEMMARY_DEVICE void add_scaled(Shared stage, const f32 (&row_scales)[2]) {
    const Shared scales = stage + Stage::kScalesOfB + 4 * (first_column_ + lane() % 4 * 2);
#pragma unroll
    for (int first = 0; first < kSums; first += 4) {
      const auto column_scales = arch::load_shared<Vector<f32, 2>>(scales + 8 * first);
#pragma unroll
      for (int i = first; i < first + 4; ++i) {
        const f32 term = arch::multiply_add(small_[i], decomposed::kLowUnit, large_[i]);
        sums_[i] = arch::multiply_add(term * row_scales[i / 2 % 2], column_scales[i % 2], sums_[i]);
      }
    }
  }

  // Plain f32 arithmetic, in place of what the tensor cores made of a verbatim run.
  GEMMARY_DEVICE void add_by_lanes(Shared stage) {
#pragma unroll
    for (f32& term : large_) term = 0;
#pragma unroll 1
    for (int k = 0; k < decomposed::kRun; ++k) {
      const Shared scales = stage + Stage::kScalesOfA;
      const f32 a[2] = {value_at<typename Stage::A>(stage, scales, row_, k),
                        value_at<typename Stage::A>(stage, scales, row_ + 8, k)};
#pragma unroll
      for (int first = 0; first < kColumns; first += 32) {
        const f32 own = value_at<typename Stage::B>(
            stage + Stage::kOffsetOfB, stage + Stage::kScalesOfB, own_column(first), k);
#pragma unroll
        for (int j = 0; j < least(32, kColumns - first) / 4; ++j) {
          const f32 b = arch::shuffle(own, j / 2 * 8 + lane() % 4 * 2 + j % 2);
          f32* terms = &large_[first / 2 + j / 2 * 4 + j % 2];
          terms[0] = arch::multiply_add(a[0], b, terms[0]);
          terms[2] = arch::multiply_add(a[1], b, terms[2]);
        }
      }
    }
#pragma unroll
    for (int i = 0; i < kSums; ++i) sums_[i] += large_[i];
  }

  template <class Operand>
  static GEMMARY_DEVICE f32 value_at(Shared tile, Shared scales, int line, int k) {
    const Shared high = tile + SwizzledRows<128>::offset(line, 2 * k);
    return decomposed::decode(arch::load_shared<f16>(high),
                              arch::load_shared<f16>(high + Operand::kBoxBytes),
                              scale_at(scales, line));
  }

  u64 a_, b_;
  int row_, first_column_;  // as lines of the tiles
  f32 large_[kSums] = {}, small_[kSums] = {}, sums_[kSums] = {};
};

}  // namespace gemmary
