// mma.sync on fp8 or int8 whose scales vary along K. Each block's sums are scaled, and added in
// f32.
#pragma once

#include "encoding/blocks.cuh"
#include "warp/tensor_op.cuh"

namespace gemmary {

template <class Config>
class PromotedTensorOp : public TensorOp<Config> {
  using Terms = TensorOp<Config>;
  using WarpTile = typename Config::WarpTile;
  using Pairing = typename Config::Pairing;
  using OfA = typename Config::A::Scales;
  using OfB = typename Config::B::Scales;
  static constexpr int kStep = WarpTile::kK / Terms::kSteps;
  static constexpr int kRun = common_run<WarpTile::kK, OfA, OfB>();

 public:
  using Result = typename Terms::Result;

  GEMMARY_DEVICE PromotedTensorOp(const typename Config::Params& params, const Work& work,
                                  WarpPlace<Config> place)
      : Terms(params, work, place),
        reader_{params, work.batch},
        first_(work.origin * MatrixCoord{1, kColumnsPerOutput<Pairing>} + quad_origin(place.lane) +
               MatrixCoord{place.origin().m, place.origin().n / Pairing::kRanges}),
        k_(work.k_begin * Config::Tile::kK + place.origin().k) {
    totals_.clear();
  }

  GEMMARY_DEVICE void multiply(int step) {
    Terms::multiply(step);
    const int end = kStep * (step + 1);
    if (end % kRun == 0) promote(k_ + end - kRun);
    if (end == WarpTile::kK) k_ += Config::Tile::kK;
  }

  GEMMARY_DEVICE void collect(WarpPlace<Config> place, Result& result) {
    result.lane_origin = quad_origin(place.lane);
    result.fill([&](int band, int row, int column) { return totals_.at(band, row, column); });
  }

 private:
  GEMMARY_DEVICE void promote(int k) {
    f32 of_rows[Result::kBands][2], of_columns[Result::Columns::kCount];
#pragma unroll
    for (int i = 0; i < 2 * Result::kBands; ++i) {
      of_rows[i / 2][i % 2] = 1;
      if constexpr (OfA::kVariesAlongK)
        of_rows[i / 2][i % 2] =
            reader_.load(reader_.template place_in_a<OfA>(first_.row + 8 * i, k), k);
    }
#pragma unroll
    for (int i = 0; i < Result::Columns::kCount; ++i) {
      of_columns[i] = 1;
      if constexpr (OfB::kVariesAlongK) {
        const int range = Pairing::template range_at<WarpTile::kN>(Result::Columns::offset(i));
        const int step = Pairing::template distance_at<WarpTile::kN>(Result::Columns::offset(i));
        of_columns[i] =
            reader_.load(reader_.template place_in_b<OfB>(range, first_.column + step, k), k);
      }
    }
    totals_.fill([&](int band, int row, int column) {
      auto& term = this->sums_[band][column / 2][2 * row + column % 2];
      const f32 scaled = arch::multiply_add(f32(term), of_rows[band][row] * of_columns[column],
                                            totals_.at(band, row, column));
      term = 0;
      return scaled;
    });
  }

  BlockReader<Config> reader_;
  MatrixCoord first_;  // the thread's row of A, and its column in each range of B
  int k_;              // the warp's first in the stage
  Result totals_;
};

}  // namespace gemmary
