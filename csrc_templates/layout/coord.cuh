// Positions and extents: the device twins of gemmary.MatrixCoord and gemmary.GemmCoord.
#pragma once

#include "layout/element.cuh"

namespace gemmary {

struct MatrixCoord {
  s32 row, column;

  GEMMARY_DEVICE constexpr MatrixCoord operator+(MatrixCoord other) const {
    return {row + other.row, column + other.column};
  }
  GEMMARY_DEVICE constexpr MatrixCoord operator-(MatrixCoord other) const {
    return {row - other.row, column - other.column};
  }
  GEMMARY_DEVICE constexpr MatrixCoord operator*(MatrixCoord other) const {
    return {row * other.row, column * other.column};
  }
  // A comparison holds when it holds in every component.
  GEMMARY_DEVICE constexpr bool operator<(MatrixCoord other) const {
    return row < other.row && column < other.column;
  }
  GEMMARY_DEVICE constexpr bool operator<=(MatrixCoord other) const {
    return row <= other.row && column <= other.column;
  }
  GEMMARY_DEVICE constexpr s32 product() const { return row * column; }
  GEMMARY_DEVICE constexpr s64 dot(s64 row_stride, s64 column_stride) const {
    return row * row_stride + column * column_stride;
  }
};

// The positions along one axis from `start` on, up to but not including `end`.
struct Span {
  s32 start, end;

  GEMMARY_DEVICE constexpr s32 length() const { return end - start; }
};

struct GemmCoord {
  s32 m, n, k;

  GEMMARY_DEVICE constexpr MatrixCoord mn() const { return {m, n}; }
  GEMMARY_DEVICE constexpr MatrixCoord mk() const { return {m, k}; }
  GEMMARY_DEVICE constexpr MatrixCoord nk() const { return {n, k}; }
};

// A tile's extents, as a type.
template <int M, int N, int K>
struct Shape {
  static constexpr int kM = M, kN = N, kK = K;
  static GEMMARY_DEVICE constexpr MatrixCoord mn() { return {M, N}; }
};

}  // namespace gemmary
