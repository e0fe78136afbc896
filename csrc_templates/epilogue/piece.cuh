// The subtile that a warp finishes at one time, and where it lies in D.
#pragma once

#include "layout/accumulators.cuh"
#include "layout/matrix.cuh"

namespace gemmary {

// Width columns of one band of a warp's accumulators.
template <class Result, int Width>
struct Piece {
  using Rows = typename Result::Rows;
  using Columns = Axis<Width / Result::Columns::kPeriod * Result::Columns::kRun,
                       Result::Columns::kRun, Result::Columns::kPeriod>;
  static constexpr int kHeight = Rows::kExtent, kWidth = Width, kColumnLanes = Result::kColumnLanes;
  static constexpr int kRows = Rows::kCount, kColumns = Columns::kCount;
  static constexpr int kRowUnit = Result::kRowUnit, kCrewWarps = Result::kCrewWarps;
  // From the top of the warp's first band to the bottom of its last.
  static constexpr int kWarpHeight = (Result::kBands - 1) * Result::kBandPitch + kHeight;
  static_assert(Columns::kExtent == Width && Result::Columns::kExtent % Width == 0);

  // The most of a thread's adjacent columns that one access of T can carry.
  template <class T>
  static constexpr int kVector = min(Columns::kRun, 16 / kBytes<T>);

  Batch batch;
  MatrixCoord corner;  // in D
  MatrixCoord room;    // from the corner to the end of the tile's part of D
  MatrixCoord lane_origin;
  int number;          // of its place for held matrices, among all the block's warps'
  int top_number;      // of the warp's first piece in the same columns
  int column_in_crew;  // how far to the right of its crew's first piece it is
  bool is_in_top_band, starts_band, ends_band;
  MatrixCoord slot, laps;        // as in Work, but counting each band's and each warp's slots
  bool has_held_inputs = false;  // whether that is known as the kernel is compiled
  bool is_inside = false;        // likewise: whether no edge of the tile cuts what it reduces
  // Pieces that a warp finishes one below another share a slot.
  bool starts_strip = true, ends_strip = true;

  // The same piece, with any of it that lies in the next tile.
  GEMMARY_DEVICE Piece whole(GemmCoord problem) const {
    Piece piece = *this;
    piece.room = problem.mn() - corner;
    return piece;
  }

  // From the thread's first value to its value (row, column).
  static GEMMARY_DEVICE constexpr MatrixCoord step(int row, int column) {
    return {Rows::offset(row), Columns::offset(column)};
  }

  // Where the thread's value (row, column) lies in the piece.
  GEMMARY_DEVICE MatrixCoord place(int row, int column) const {
    return lane_origin + step(row, column);
  }

  GEMMARY_DEVICE MatrixCoord in_d(int row, int column) const { return corner + place(row, column); }

  // Whether any warp of the crew has something to store.
  GEMMARY_DEVICE bool is_wanted() const {
    return is_inside || MatrixCoord{0, -column_in_crew} < room;
  }

  GEMMARY_DEVICE bool has_all_columns() const { return kWidth <= room.column; }

  template <class Operand>
  GEMMARY_DEVICE bool allows_vectors(const Operand& matrix) const {
    using T = typename Operand::Element;
    return has_all_columns() && matrix.row_alignment >= kVector<T> * kBytes<T>;
  }
};

}  // namespace gemmary
