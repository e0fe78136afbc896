// The split of a product of residues/planes.cuh. Each panel of K is a launch, whose sums are added
// to the bytes that the one before left in D, and reduced by their plane's modulus.
#pragma once

#include "residues/planes.cuh"
#include "split/no_split.cuh"

namespace gemmary {

template <class Config>
struct ModularSplit : NoSplit<Config> {
  using Params = typename Config::Params;
  // A tile must not write its neighbour's part of D, which that one may have yet to read.
  static constexpr bool kCutsTilesAlike = false;

  // A block with a number past all the jobs does nothing.
  static GEMMARY_DEVICE int number_block(const Params& params) {
    const int jobs = params.tiling.tile_count() * ClusterPlace<Config>::kSize;
    return arch::block_index() + (uses_residues(params) ? 0 : jobs);
  }

  template <class Result>
  static GEMMARY_DEVICE BandSet combine(const Params& params, const Work& work, int,
                                        Result& result) {
    if (params.first_k > 0) add_earlier(params, work, result);
    // Every modulus is over 64, so with this shift a multiplier is exact for 31 bits, and fits.
    u32 modulus = 0, multiplier = 0, shift = 0;
    for_each_plane<typename Config::Moduli>([&](int index, const Plane& plane) {
      if (index != work.batch.inner) return;
      modulus = plane.modulus;
      shift = plane.modulus > 128 ? 7 : 6;
      multiplier = ((u64(1) << 32 + shift) - 1) / plane.modulus + 1;
    });
#pragma unroll
    for (s32& sum : result.sums)
      sum = u8(sum - (u32(u64(u32(sum)) * multiplier >> 32) >> shift) * modulus);
    return kAllBands;
  }

 private:
  template <class Result>
  static GEMMARY_DEVICE void add_earlier(const Params& params, const Work& work, Result& result) {
    using Rows = typename Result::Rows;
    using Columns = typename Result::Columns;
    const MatrixCoord origin = work.origin + result.warp_origin + result.lane_origin;
#pragma unroll
    for (int line = 0; line < Result::kBands * Rows::kCount; ++line) {
      const int band = line / Rows::kCount, row = line % Rows::kCount;
#pragma unroll
      for (int first = 0; first < Columns::kCount; first += Columns::kRun) {
        const MatrixCoord step{band * Result::kBandPitch + Rows::offset(row),
                               Columns::offset(first)};
        using Run = Vector<u8, Columns::kRun>;
        const Run earlier =
            step < work.end - origin
                ? arch::load_global<Run>(params.d.address_in_row(work.batch, origin, step))
                : Run{};
#pragma unroll
        for (int i = 0; i < Columns::kRun; ++i) result.at(band, row, first + i) += earlier[i];
      }
    }
  }
};

}  // namespace gemmary
