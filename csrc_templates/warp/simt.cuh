// `op_class: simt`: each thread multiplies its own rows by its own columns.
#pragma once

#include "arch/mma.cuh"
#include "warp/lane_operand.cuh"
#include "warp/place.cuh"

namespace gemmary {

template <class Config>
class Simt {
  using Instruction = typename Config::Instruction;
  using Register = typename Instruction::Register;
  using WarpTile = typename Config::WarpTile;
  using ElementA = typename Config::A::SharedElement;
  using ElementB = typename Config::B::SharedElement;
  static constexpr int kLanesM = Config::A::kLanes, kLanesN = Config::B::kLanes;
  static constexpr int kRunM = Config::A::kRun, kRunN = Config::B::kRun;
  using Rows = Axis<WarpTile::kM / kLanesM, kRunM, kRunM * kLanesM>;
  using Columns = Axis<WarpTile::kN / kLanesN, kRunN, kRunN * kLanesN>;
  using A = LaneOperand<typename Stage<Config>::A, Rows, Instruction::kK, Config::A::kStepsPerLoad>;
  using B =
      LaneOperand<typename Stage<Config>::B, Columns, Instruction::kK, Config::B::kStepsPerLoad>;
  static constexpr int kBandRows = greatest(kRunM, least(2, Rows::kCount));
  static_assert(kLanesM * kLanesN == 32);

 public:
  using Result = Accumulators<typename Config::Sum, Rows::kCount / kBandRows, kBandRows * kLanesM,
                              Axis<kBandRows, kRunM, Rows::kPeriod>, Columns, 2 * (kLanesN - 1)>;
  static constexpr int kSteps = WarpTile::kK / Instruction::kK;

  GEMMARY_DEVICE explicit Simt(WarpPlace<Config> place)
      : a_(place.origin().mk() + MatrixCoord{lane_origin(place.lane).row, 0}),
        b_(place.origin().nk() + MatrixCoord{lane_origin(place.lane).column, 0}) {}

  GEMMARY_DEVICE void load(Stage<Config> stage, int step) {
    a_.load(stage.a(), step);
    b_.load(stage.b(), step);
  }

  GEMMARY_DEVICE void multiply(int step) {
#pragma unroll
    for (int i = 0; i < Rows::kCount; ++i) {
#pragma unroll
      for (int turn = 0; turn < Columns::kCount; ++turn) {
        // Back and forth, so that each instruction shares an operand with the one before.
        const int j = i % 2 ? Columns::kCount - 1 - turn : turn;
        sums_[i][j] = add_product(a_.at(step, i), b_.at(step, j), sums_[i][j]);
      }
    }
  }

  GEMMARY_DEVICE void collect(WarpPlace<Config> place, Result& result) const {
    result.lane_origin = lane_origin(place.lane);
    result.fill([&](int band, int row, int column) {
      return convert<typename Config::Sum>(sums_[band * kBandRows + row][column]);
    });
  }

 private:
  // Neighbouring lanes share a row or a column, which lets shared memory merge their wide loads.
  static GEMMARY_DEVICE MatrixCoord lane_origin(u32 lane) {
    const int row = lane / (2 * kLanesN) * 2 + lane % 2, column = lane / 2 % kLanesN;
    return {row * kRunM, column * kRunN};
  }

  static GEMMARY_DEVICE Register add_product(typename A::Unit a, typename B::Unit b, Register sum) {
    if constexpr (Instruction::kK == 4) {
      return arch::dot_add<ElementA, ElementB>(a.words[0], b.words[0], sum);
    } else {
      return arch::multiply_add(convert<Register>(a[0]), convert<Register>(b[0]), sum);
    }
  }

  A a_;
  B b_;
  Register sums_[Rows::kCount][Columns::kCount] = {};
};

}  // namespace gemmary
