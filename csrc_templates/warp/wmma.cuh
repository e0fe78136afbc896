// `op_class: wmma`: tensor cores through fragments whose layout is opaque.
#pragma once

#include "arch/mma.cuh"
#include "warp/place.cuh"

namespace gemmary {

template <class Config>
class Wmma {
  using Instruction = typename Config::Instruction;
  using WarpTile = typename Config::WarpTile;
  using A = typename Stage<Config>::A;
  using B = typename Stage<Config>::B;
  static constexpr int kBands = WarpTile::kM / 16, kAcross = WarpTile::kN / 16;

 public:
  using Result = Accumulators<f32, kBands, 16, Axis<2, 1, 8>, Axis<4 * kAcross, 2, 8>>;
  static constexpr int kSteps = WarpTile::kK / 16;

  GEMMARY_DEVICE Wmma(const typename Config::Params&, const Work&, WarpPlace<Config> place)
      : offset_a_(A::offset(place.origin().mk())), offset_b_(B::offset(place.origin().nk())) {}

  GEMMARY_DEVICE void load(Stage<Config> stage, int step) {
#pragma unroll
    for (int i = 0; i < kBands; ++i) {
      Instruction::load_a(a_[step % 2][i], stage.a() + A::moved(offset_a_, {16 * i, 16 * step}),
                          A::kPitch / 2);
    }
#pragma unroll
    for (int j = 0; j < kAcross; ++j) {
      Instruction::load_b(b_[step % 2][j], stage.b() + B::moved(offset_b_, {16 * j, 16 * step}),
                          B::kPitch / 2);
    }
  }

  GEMMARY_DEVICE void multiply(int step) {
#pragma unroll
    for (int i = 0; i < kBands; ++i) {
#pragma unroll
      for (int j = 0; j < kAcross; ++j)
        Instruction::issue(sums_[i][j], a_[step % 2][i], b_[step % 2][j]);
    }
  }

  // A trip through shared memory puts the sums in a layout that we know.
  GEMMARY_DEVICE void collect(WarpPlace<Config> place, Result& result) const {
    using Stored = Either<kSame<typename Instruction::Register, u32>, f16, f32>;
    constexpr int kPitch = Config::kScratchPitch;
    const Shared scratch{place.warp * 16 * kPitch * 4};
    result.lane_origin = quad_origin(place.lane);
#pragma unroll
    for (int tile = 0; tile < kBands * kAcross; ++tile) {
      Instruction::store(scratch, kPitch, sums_[tile / kAcross][tile % kAcross]);
      arch::sync_warp();
#pragma unroll
      for (int quarter = 0; quarter < 4; ++quarter) {
        const MatrixCoord at = result.lane_origin + MatrixCoord{quarter / 2 * 8, quarter % 2 * 8};
        const auto pair =
            arch::load_shared<Vector<Stored, 2>>(scratch + at.dot(kPitch, 1) * kBytes<Stored>);
        f32* sums = &result.at(tile / kAcross, quarter / 2, tile % kAcross * 4 + quarter % 2 * 2);
        sums[0] = convert<f32>(pair[0]);
        sums[1] = convert<f32>(pair[1]);
      }
      arch::sync_warp();
    }
    arch::sync_block();
  }

 private:
  u32 offset_a_, offset_b_;
  u32 a_[2][kBands][8], b_[2][kAcross][8];
  typename Instruction::Register sums_[kBands][kAcross][Instruction::kRegisters] = {};
};

}  // namespace gemmary
