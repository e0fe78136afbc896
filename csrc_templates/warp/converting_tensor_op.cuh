// mma.sync on a B whose codes are converted in registers.
#pragma once

#include "encoding/codes.cuh"
#include "warp/tensor_op.cuh"

namespace gemmary {

// B's fragments, with the members of an MmaOperand. Scales come straight from global memory.
template <class Config>
class CodeOperand {
  using Tile = typename Stage<Config>::B;
  using WarpTile = typename Config::WarpTile;
  using Pairing = typename Config::Pairing;
  using Scales = typename Config::B::Scales;
  using ZeroPoints = typename Config::B::ZeroPoints;
  using Converter = gemmary::Converter<Config>;
  static constexpr int kAcross = WarpTile::kN / 8, kPacking = Config::B::kPacking;
  static constexpr int kRun = common_run<WarpTile::kK, Scales, ZeroPoints>();

 public:
  GEMMARY_DEVICE CodeOperand(const typename Config::Params& params, const Work& work,
                             WarpPlace<Config> place)
      : reader_{params, work.batch},
        converter_(params),
        offset_(Tile::offset({place.origin().n + int(place.lane) / 4,
                              place.origin().k / kPacking +
                                  int(place.lane) % 4 * kBytes<typename Converter::Bits>})),
        column_(work.origin.column * kColumnsPerOutput<Pairing> +
                place.origin().n / Pairing::kRanges + place.lane / 4),
        k_((work.k_begin - 1) * Config::Tile::kK + place.origin().k) {}

  GEMMARY_DEVICE void load(Shared tile, int step) {
    if (step == 0) k_ += Config::Tile::kK;
#pragma unroll
    for (int j = 0; j < kAcross; ++j) {
      const int range = Pairing::template range_at<WarpTile::kN>(8 * j);
      if (16 * step % kRun == 0) {
        const int column = column_ + Pairing::template distance_at<WarpTile::kN>(8 * j);
        blocks_[j] = Converter::block_of(element_of<Scales>(range, column, k_ + 16 * step),
                                         element_of<ZeroPoints>(range, column, k_ + 16 * step));
      }
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const int pair = 2 * step + half, p = pair % Converter::kPairsPerLoad;
        const int byte = pair / Converter::kPairsPerLoad * Converter::kLoadPitch;
        if (p == 0) {
          bits_[j] = arch::load_shared<typename Converter::Bits>(
              tile + Tile::moved(offset_, {8 * j, byte}));
        }
        registers_[step % 2][j][half] = converter_.pair(range, bits_[j], p, blocks_[j]);
      }
    }
  }

  GEMMARY_DEVICE const u32* fragment(int step, int index) const {
    return registers_[step % 2][index];
  }

 private:
  template <class Array>
  GEMMARY_DEVICE auto element_of(int range, int column, int k) const {
    if constexpr (Array::kExists) {
      return reader_.load(reader_.template place_in_b<Array>(range, column, k), k);
    } else {
      return 0.0f;
    }
  }

  BlockReader<Config> reader_;
  Converter converter_;
  u32 offset_;
  int column_, k_;  // the thread's first in each range, and the warp's first in the stage
  typename Converter::Block blocks_[kAcross];
  u32 bits_[kAcross], registers_[2][kAcross][2];
};

template <class Config>
using ConvertingTensorOp = TensorOp<Config, CodeOperand<Config>>;

}  // namespace gemmary
