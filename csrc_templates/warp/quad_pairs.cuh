// `op_class: tensorop` on Volta. In m8n8k4, lanes 4p to 4p+3 and the four 16 above them form
// pair p, which does an 8x8x4 product of its own. Four pairs make 16x16.
#pragma once

#include "arch/mma.cuh"
#include "warp/lane_operand.cuh"
#include "warp/place.cuh"

namespace gemmary {

template <class Config>
class QuadPairs {
  using Instruction = typename Config::Instruction;
  using WarpTile = typename Config::WarpTile;
  static constexpr int kBands = WarpTile::kM / 16, kAcross = WarpTile::kN / 16;
  // A lane has one row of 8 sums in f16, and two rows of 4 in f32.
  static constexpr bool kHalfSums = kSame<typename Instruction::Register, u32>;
  static constexpr int kRows = kHalfSums ? 1 : 2, kColumns = 8 / kRows;

 public:
  using Result = Accumulators<f32, kBands, 16, Axis<kRows, kRows, 16>,
                              Axis<kAcross * kColumns, kColumns / 2, 8>, kHalfSums ? 8 : 10>;
  static constexpr int kSteps = WarpTile::kK / 4;

  GEMMARY_DEVICE QuadPairs(const typename Config::Params&, const Work&, WarpPlace<Config> place)
      : a_(place.origin().mk() + MatrixCoord{fed_by(place.lane).row, 0}),
        b_(place.origin().nk() + MatrixCoord{fed_by(place.lane).column, 0}) {}

  GEMMARY_DEVICE void load(Stage<Config> stage, int step) {
    a_.load(stage.a(), step);
    b_.load(stage.b(), step);
  }

  GEMMARY_DEVICE void multiply(int step) {
#pragma unroll
    for (int i = 0; i < kBands; ++i) {
#pragma unroll
      for (int j = 0; j < kAcross; ++j) {
        Instruction::issue(sums_[i][j], a_.at(step, i).words, b_.at(step, j).words);
      }
    }
  }

  GEMMARY_DEVICE void collect(WarpPlace<Config> place, Result& result) const {
    const MatrixCoord fed = fed_by(place.lane);
    result.lane_origin = {fed.row / kRows * kRows, fed.column & (kHalfSums ? 4 : 6)};
    result.fill([&](int band, int row, int column) {
      const int own = column % kColumns;
      return sum_in(sums_[band][column / kColumns],
                    kHalfSums ? own : own / 2 * 4 + 2 * row + own % 2);
    });
  }

 private:
  // The row of A and the column of B that a lane supplies. They are dealt out so that its sums
  // come in adjacent rows, and half a warp reads eight adjacent rows of shared memory.
  static GEMMARY_DEVICE MatrixCoord fed_by(int lane) {
    const int upper = lane / 16 * 8, pair = lane / 4 % 4;
    return {upper + pair % 2 * 4 + lane % 2 * 2 + lane / 2 % 2, upper + pair / 2 * 4 + lane % 4};
  }

  LaneOperand<typename Stage<Config>::A, Axis<kBands, 1, 16>, 4, 1> a_;
  LaneOperand<typename Stage<Config>::B, Axis<kAcross, 1, 16>, 4, 1> b_;
  typename Instruction::Register sums_[kBands][kAcross][Instruction::kRegisters] = {};
};

}  // namespace gemmary
