// The scales that do not vary along K. They multiply a job's sums in f32, after its mainloop.
#pragma once

#include "arch/thread.cuh"
#include "encoding/blocks.cuh"

namespace gemmary {

template <class Config>
class OuterScales {
  using Pairing = typename Config::Pairing;
  using Reader = BlockReader<Config>;
  using OfA = typename Config::A::Scales;
  using OfB = typename Config::B::Scales;
  static constexpr bool kByRow = OfA::kExists && !OfA::kVariesAlongK;
  static constexpr bool kByColumn = OfB::kExists && !OfB::kVariesAlongK;

 public:
  // Has the tile's scales wait in L1 while it is multiplied.
  static GEMMARY_DEVICE void prefetch(const typename Config::Params& params, const Work& work) {
    if constexpr (kByRow || kByColumn) arch::await_previous_kernel();
    const Reader reader{params, work.batch};
    // A lane takes one 32-byte sector, so a warp covers the widest tile.
    const int line = arch::thread_index() % 32 * 8;
    if constexpr (kByRow) {
      const int row = work.origin.row + min(line, Config::Tile::kM - 1);
      arch::prefetch_line_to_l1(reader.template place_in_a<OfA>(row));
    }
    if constexpr (kByColumn) {
      constexpr int kShare = Config::Tile::kN / Pairing::kRanges;
      const int column = work.origin.column * Reader::kStride + line % kShare;
      arch::prefetch_line_to_l1(
          reader.template place_in_b<OfB>(line / kShare % Pairing::kRanges, column));
    }
  }

  // `result` is as its pairing has arranged it.
  template <class Result>
  static GEMMARY_DEVICE void apply(const typename Config::Params& params, const Work& work,
                                   Result& result) {
    if constexpr (Config::A::TensorScale::kExists || Config::B::TensorScale::kExists) {
      using Columns = typename Result::Columns;
      const Reader reader{params, work.batch};
      const MatrixCoord first = work.origin + result.warp_origin + result.lane_origin;
      f32 tensors[Pairing::kRanges];
      bool scales_tensor = false;
#pragma unroll
      for (int range = 0; range < Pairing::kRanges; ++range) {
        tensors[range] = tensor_scale<typename Config::A::TensorScale>(reader, 0) *
                         tensor_scale<typename Config::B::TensorScale>(reader, range);
        scales_tensor |= tensors[range] != 1;
      }
      if (!kByRow && !kByColumn && !scales_tensor) return;
#pragma unroll
      for (int column = 0; column < Columns::kCount; ++column) {
        const int which = Pairing::template sum_of<Columns::kCount>(column);
        const int range = which / Reader::kStride;
        f32 factor = tensors[range];
        if constexpr (kByColumn) {
          const int in_d =
              first.column + Columns::offset(Pairing::template column_of<Columns::kCount>(column));
          factor *=
              convert<f32>(arch::load_global<typename OfB::Element>(reader.template place_in_b<OfB>(
                  range, in_d * Reader::kStride + which % Reader::kStride)));
        }
#pragma unroll
        for (int line = 0; line < Result::kCount / Columns::kCount; ++line)
          result.sums[line * Columns::kCount + column] *= factor;
      }
      if constexpr (kByRow) scale_rows(reader, first.row, work.end.row - work.origin.row, result);
    }
  }

 private:
  template <class Array>
  static GEMMARY_DEVICE f32 tensor_scale(const Reader& reader, int range) {
    if constexpr (Array::kExists) {
      const auto& matrix = Array::matrix(reader.params, range);
      if (matrix.data) return arch::load_global<f32>(matrix.address(reader.batch, {}));
    }
    return 1;
  }

  template <class Result>
  static GEMMARY_DEVICE void scale_rows(const Reader& reader, int first, int rows, Result& result) {
    using Rows = typename Result::Rows;
#pragma unroll
    for (int band = 0; band < Result::kBands; ++band) {
      // The branch also keeps a tall tile's loads from all taking registers at once.
      if (band >= result.bands_within(rows)) break;
#pragma unroll
      for (int row = 0; row < Rows::kCount; ++row) {
        const int in_d = first + band * Result::kBandPitch + Rows::offset(row);
        const f32 factor = arch::load_global<f32>(reader.template place_in_a<OfA>(in_d));
#pragma unroll
        for (int column = 0; column < Result::Columns::kCount; ++column)
          result.at(band, row, column) *= factor;
      }
    }
  }
};

}  // namespace gemmary
