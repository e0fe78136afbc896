// Operands in global memory, as a launch passes them.
#pragma once

#include "layout/coord.cuh"

namespace gemmary {

// The index of a matrix in a batch. Two axes cover broadcasting; the host loops over any more.
struct Batch {
  s32 outer, inner;
};

// With Interleave, columns are stored in groups of that many, column_stride apart.
// RowInterleave does the same for rows.
template <class T, int Interleave = 1, int RowInterleave = 1>
struct Matrix {
  using Element = T;
  static constexpr int kInterleave = Interleave, kRowInterleave = RowInterleave;
  static constexpr bool kMayScatter = false;

  T* data;
  s64 row_stride, column_stride, outer_stride, inner_stride;
  // Every row, or interleaved run, is contiguous and starts on a multiple of this, at most 16.
  // Otherwise 0.
  s32 row_alignment;
  // 1 if what is meant is the conjugate of what is stored; for a real matrix, the negative.
  u32 flipped;

  GEMMARY_DEVICE s64 offset(MatrixCoord at) const {
    return MatrixCoord{at.row / RowInterleave, at.column / Interleave}.dot(row_stride,
                                                                           column_stride) +
           at.row % RowInterleave + at.column % Interleave;
  }

  GEMMARY_DEVICE T* address(Batch batch, MatrixCoord at) const {
    return data + batch.outer * outer_stride + batch.inner * inner_stride + offset(at);
  }

  // The same, in a form that leaves little to compute for each of some constant steps.
  GEMMARY_DEVICE T* address(Batch batch, MatrixCoord start, MatrixCoord step) const {
    if constexpr (Interleave * RowInterleave > 1) return address(batch, start + step);
    return address(batch, start) + offset(step);
  }

  // The same where rows are known to be contiguous, so that a constant step folds into the access.
  GEMMARY_DEVICE T* address_in_row(Batch batch, MatrixCoord corner, MatrixCoord step) const {
    if constexpr (Interleave > 1) return address(batch, corner + step);
    return address(batch, corner) + step.dot(row_stride, 1);
  }

  // A tensor map has one entry along an axis that is broadcast.
  GEMMARY_DEVICE Batch stored(Batch batch) const {
    return {outer_stride == 0 ? 0 : batch.outer, inner_stride == 0 ? 0 : batch.inner};
  }
};

// A number from the host, unless it has an address on the device.
template <class T>
struct Scalar {
  const T* data;
  union {
    T value;
    u64 room[2];
  };
};

}  // namespace gemmary
