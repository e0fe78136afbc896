// `op_class: tensorop` from sm_75 on: mma.sync.
#pragma once

#include "arch/matrix_copy.cuh"
#include "warp/math.cuh"
#include "warp/place.cuh"

namespace gemmary {

// One operand's fragments. Each register is a lane's share of a block of 8 positions by 4
// registers of K; an instruction takes Height blocks along M or N by Depth along K.
template <class Tile, int Extent, int Height, int Depth>
class MmaOperand {
  using Element = typename Tile::Element;
  using Register = Either<(kBytes<Element> > 4), Element, u32>;
  static constexpr int kPacked = sizeof(Register) / sizeof(Element);
  static constexpr int kRegisters = Extent / 8 * Depth;
  // ldmatrix moves words along K, and can transpose only 16-bit units.
  static constexpr bool kByMatrices =
      sizeof(Element) == 2 || (Tile::kKMajor && sizeof(Element) < 8);
  static_assert(!kByMatrices || kRegisters % 4 == 0);

 public:
  static constexpr int kStepDepth = Depth * 4 * kPacked;

  GEMMARY_DEVICE MmaOperand(MatrixCoord origin, int lane)
      : offset_(
            Tile::offset(origin + (kByMatrices ? block_of(lane / 8) + Tile::oriented({lane % 8, 0})
                                               : MatrixCoord{lane / 4, lane % 4 * kPacked}))) {}

  GEMMARY_DEVICE void load(Shared tile, int step) {
    const auto place = [&](int index, int k) {
      return tile + Tile::moved(offset_, block_of(index) + MatrixCoord{0, step * kStepDepth + k});
    };
    Register(&registers)[kRegisters] = registers_[step % 2];
#pragma unroll
    for (int index = 0; index < kRegisters; index += kByMatrices ? 4 : 1) {
      if constexpr (kByMatrices) {
        u32 words[4];
        arch::load_matrices<!Tile::kKMajor>(words, place(index, 0));
#pragma unroll
        for (int i = 0; i < 4; ++i) registers[index + i] = words[i];
      } else {
        Vector<Element, kPacked> gathered;
#pragma unroll
        for (int k = 0; k < kPacked; ++k)
          gathered.set(k, arch::load_shared<Element>(place(index, k)));
        registers[index] = bit_cast<Register>(gathered);
      }
    }
  }

  GEMMARY_DEVICE const Register* fragment(int step, int index) const {
    return &registers_[step % 2][index * Height * Depth];
  }

 private:
  static GEMMARY_DEVICE constexpr MatrixCoord block_of(u32 index) {
    return {int(index / (Height * Depth) * Height + index % Height) * 8,
            int(index / Height % Depth) * 4 * kPacked};
  }

  u32 offset_;
  Register registers_[2][kRegisters];
};

// B's fragments, where they are stored as the instruction takes them.
template <class Config>
struct PlainOperand : MmaOperand<typename Stage<Config>::B, Config::WarpTile::kN, 1,
                                 Config::Instruction::kRegistersB> {
  GEMMARY_DEVICE PlainOperand(const typename Config::Params&, const Work&, WarpPlace<Config> place)
      : PlainOperand::MmaOperand(place.origin().nk(), place.lane) {}
};

template <class Config, class B = PlainOperand<Config>>
class TensorOp {
  using Instruction = typename Config::Instruction;
  using Math = typename Config::Math;
  using WarpTile = typename Config::WarpTile;
  static constexpr int kHeight = Instruction::kM / 8, kDepth = Instruction::kRegistersB;
  static constexpr int kBands = WarpTile::kM / Instruction::kM, kAcross = WarpTile::kN / 8;
  using A = MmaOperand<typename Stage<Config>::A, WarpTile::kM, kHeight, kDepth>;

 public:
  using Result = Accumulators<typename Config::Sum, kBands, Instruction::kM, Axis<kHeight, 1, 8>,
                              Axis<2 * kAcross, 2, 8>>;
  static constexpr int kSteps = WarpTile::kK / A::kStepDepth;
  static_assert(kSteps % 2 == 0);

  GEMMARY_DEVICE TensorOp(const typename Config::Params& params, const Work& work,
                          WarpPlace<Config> place)
      : a_(place.origin().mk(), place.lane),
        b_(params, work, place),
        conjugation_(Conjugation::of(params)) {}

  GEMMARY_DEVICE void load(Stage<Config> stage, int step) {
    a_.load(stage.a(), step);
    b_.load(stage.b(), step);
  }

  GEMMARY_DEVICE void multiply(int step) {
#pragma unroll
    for (int i = 0; i < kBands; ++i) {
#pragma unroll
      for (int turn = 0; turn < kAcross; ++turn) {
        // Back and forth, so that each instruction shares an operand with the one before.
        const int j = i % 2 ? kAcross - 1 - turn : turn;
        Math::add(sums_[i][j], a_.fragment(step, i), b_.fragment(step, j), conjugation_);
      }
    }
  }

  GEMMARY_DEVICE void collect(WarpPlace<Config> place, Result& result) const {
    result.lane_origin = quad_origin(place.lane);
    result.fill([&](int band, int row, int column) {
      return Math::at(sums_[band][column / 2], 2 * row + column % 2, conjugation_);
    });
  }

 protected:
  A a_;
  B b_;
  Conjugation conjugation_;
  typename Math::Sums sums_[kBands][kAcross] = {};
};

}  // namespace gemmary
