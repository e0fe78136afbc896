// `op_class: simt`: each thread multiplies its own rows by its own columns.
#pragma once

#include "warp/lane_operand.cuh"
#include "warp/math.cuh"
#include "warp/place.cuh"

namespace gemmary {

// One thread's multiply-add, in the shape of a tensor-core instruction.
template <class Sum, class A, class B, int K>
struct ScalarInstruction {
  using Register = Sum;
  using OperandRegister = typename Vector<A, K>::Word;
  static constexpr int kK = K, kRegisters = 1, kRegistersA = 1, kRegistersB = 1;

  static GEMMARY_DEVICE void issue(Sum* sum, const OperandRegister* a, const OperandRegister* b) {
    if constexpr (K == 4) {
      *sum = arch::dot_add<A, B>(*a, *b, *sum);
    } else {
      *sum = arch::multiply_add(convert<Sum>(bit_cast<A>(*a)), convert<Sum>(bit_cast<B>(*b)), *sum);
    }
  }
};

template <class Config>
class Simt {
  using Instruction = typename Config::Instruction;
  using Math = typename Config::Math;
  using WarpTile = typename Config::WarpTile;
  static constexpr int kLanesM = Config::A::kLanes, kLanesN = Config::B::kLanes;
  static constexpr int kRunM = Config::A::kRun, kRunN = Config::B::kRun;
  using Rows = Axis<WarpTile::kM / kLanesM, kRunM, kRunM * kLanesM>;
  using Columns = Axis<WarpTile::kN / kLanesN, kRunN, kRunN * kLanesN>;
  using A = LaneOperand<typename Stage<Config>::A, Rows, Instruction::kK, Config::A::kStepsPerLoad>;
  using B =
      LaneOperand<typename Stage<Config>::B, Columns, Instruction::kK, Config::B::kStepsPerLoad>;
  static constexpr int kBandRows = max(kRunM, min(2, Rows::kCount));
  static_assert(kLanesM * kLanesN == 32);

 public:
  using Result = Accumulators<typename Config::Sum, Rows::kCount / kBandRows, kBandRows * kLanesM,
                              Axis<kBandRows, kRunM, Rows::kPeriod>, Columns, 2 * (kLanesN - 1)>;
  static constexpr int kSteps = WarpTile::kK / Instruction::kK;

  GEMMARY_DEVICE Simt(const typename Config::Params& params, const Work&, WarpPlace<Config> place)
      : a_(place.origin().mk() + MatrixCoord{lane_origin(place.lane).row, 0}),
        b_(place.origin().nk() + MatrixCoord{lane_origin(place.lane).column, 0}),
        conjugation_(Conjugation::of(params)) {}

  GEMMARY_DEVICE void load(Stage<Config> stage, int step) {
    a_.load(stage.a(), step);
    b_.load(stage.b(), step);
  }

  GEMMARY_DEVICE void multiply(int step) {
    constexpr int kLines = kSame<Math, SeparateProducts<Native<Instruction>>> ? 2 : 1;
#pragma unroll
    for (int i = 0; i < kLines * Rows::kCount; ++i) {
#pragma unroll
      for (int turn = 0; turn < kLines * Columns::kCount; ++turn) {
        // Back and forth, so that each instruction shares an operand with the one before.
        const int j = i % 2 ? kLines * Columns::kCount - 1 - turn : turn;
        const auto *a = a_.at(step, i / kLines).words, *b = b_.at(step, j / kLines).words;
        if constexpr (kLines == 2) {
          Math::add(sums_[i / 2][j / 2], a, b, i % 2, j % 2);
        } else {
          Math::add(sums_[i][j], a, b, conjugation_);
        }
      }
    }
  }

  GEMMARY_DEVICE void collect(WarpPlace<Config> place, Result& result) const {
    result.lane_origin = lane_origin(place.lane);
    result.fill([&](int band, int row, int column) {
      return convert<typename Config::Sum>(
          Math::at(sums_[band * kBandRows + row][column], 0, conjugation_));
    });
  }

 private:
  // Neighbouring lanes share a row or a column, which lets shared memory merge their wide loads.
  static GEMMARY_DEVICE MatrixCoord lane_origin(u32 lane) {
    const int row = lane / (2 * kLanesN) * 2 + lane % 2, column = lane / 2 % kLanesN;
    return {row * kRunM, column * kRunN};
  }

  A a_;
  B b_;
  Conjugation conjugation_;
  typename Math::Sums sums_[Rows::kCount][Columns::kCount] = {};
};

}  // namespace gemmary
