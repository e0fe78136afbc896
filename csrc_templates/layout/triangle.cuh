// The half of a square D that a kernel computes, with the diagonal.
#pragma once

#include "layout/coord.cuh"

namespace gemmary {

// One that Mirrors also stores its conjugate transpose.
template <bool IsLower, bool Mirrors>
struct Triangle {
  static constexpr bool kIsLower = IsLower, kMirrors = Mirrors;

  // How far inside it a place lies. That is zero on the diagonal, and negative outside.
  static GEMMARY_DEVICE int depth_of(MatrixCoord at) {
    return IsLower ? at.row - at.column : at.column - at.row;
  }

  // The depths of the places in a rectangle.
  static GEMMARY_DEVICE Span depths_of(MatrixCoord corner, MatrixCoord size) {
    const int least = depth_of(corner) + 1 - (IsLower ? size.column : size.row);
    return {least, least + size.row + size.column - 1};
  }
};

}  // namespace gemmary
