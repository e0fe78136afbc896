// One thread's share of a tile: all that passes from a mainloop to an epilogue.
#pragma once

#include "layout/convert.cuh"
#include "layout/coord.cuh"

namespace gemmary {

// A thread's Count positions along one axis: Run adjacent ones in every Period.
template <int Count, int Run, int Period>
struct Axis {
  static_assert(Count % Run == 0);
  static constexpr int kCount = Count, kRun = Run, kPeriod = Period;
  static constexpr int kExtent = Count / Run * Period;
  static GEMMARY_DEVICE constexpr int offset(int i) { return i / Run * Period + i % Run; }
};

// Count copies of an axis, Pitch apart.
template <class Strip, int Count, int Pitch>
struct Strips {
  static constexpr int kCount = Count * Strip::kCount, kRun = Strip::kRun, kPeriod = Strip::kPeriod;
  static constexpr int kExtent = Count * Strip::kExtent;
  static GEMMARY_DEVICE constexpr int offset(int i) {
    return i / Strip::kCount * Pitch + Strip::offset(i % Strip::kCount);
  }
};

// Some of a warp's bands, as bits.
using BandSet = u32;
constexpr BandSet kAllBands = ~0u;

// A warp covers Bands bands of Rows::kExtent by Columns::kExtent, BandPitch rows apart.
// ColumnLanes has the bits of a lane's number that choose its columns; the rest choose its rows.
// A tile's height is a multiple of RowUnit, unless it is partial. A crew is that many warps, side
// by side, which must finish the same bands because they store them together.
template <class T, int Bands, int BandPitch, class RowAxis, class ColumnAxis, int ColumnLanes = 3,
          int RowUnit = RowAxis::kExtent, int CrewWarps = 1>
struct Accumulators {
  using Sum = T;
  using Rows = RowAxis;
  using Columns = ColumnAxis;
  static constexpr int kBands = Bands, kBandPitch = BandPitch, kColumnLanes = ColumnLanes;
  static constexpr int kRowUnit = RowUnit, kCrewWarps = CrewWarps;
  static constexpr int kPerBand = Rows::kCount * Columns::kCount, kCount = Bands * kPerBand;
  static_assert(Bands <= 32);
  template <class Other>
  using WithColumns =
      Accumulators<T, Bands, BandPitch, RowAxis, Other, ColumnLanes, RowUnit, CrewWarps>;

  Sum sums[kCount];
  MatrixCoord warp_origin;  // within the tile of D
  MatrixCoord lane_origin;  // within each band

  GEMMARY_DEVICE Sum& at(int band, int row, int column) {
    return sums[(band * Rows::kCount + row) * Columns::kCount + column];
  }

  // How many bands start in the first `rows` rows of the tile.
  GEMMARY_DEVICE int bands_within(int rows) const {
    return min(+Bands, max(0, rows - warp_origin.row + BandPitch - 1) / BandPitch);
  }

  GEMMARY_DEVICE void clear() {
    fill([](int, int, int) { return Sum{}; });
  }

  // Sets each sum to sum_at(band, row, column).
  template <class SumAt>
  GEMMARY_DEVICE void fill(SumAt sum_at) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const int line = i / Columns::kCount;
      sums[i] = sum_at(line / Rows::kCount, line % Rows::kCount, i % Columns::kCount);
    }
  }
};

// The i-th sum in an instruction's registers. f16 accumulators come two to a u32.
template <class Register>
GEMMARY_DEVICE auto sum_in(const Register* registers, int i) {
  if constexpr (kSame<Register, u32>) {
    return convert<f32>(f16{u16(registers[i / 2] >> i % 2 * 16)});
  } else {
    return registers[i];
  }
}

// Tensor-core instructions give four neighbouring lanes one row, two columns each.
GEMMARY_DEVICE constexpr MatrixCoord quad_origin(int lane) { return {lane / 4, lane % 4 * 2}; }

}  // namespace gemmary
