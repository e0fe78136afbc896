// Places in the block's one arena of shared memory.
#pragma once

#include "layout/element.cuh"

namespace gemmary {

struct Shared {
  u32 offset;
  GEMMARY_DEVICE constexpr Shared operator+(u32 bytes) const { return {offset + bytes}; }
};

// Rows of RowBytes, permuted within each 128-byte line so that reading Granule bytes from each of
// several rows, RowStep apart, touches every bank once. The defaults are TMA's swizzle.
template <int RowBytes, int Granule = 16, int RowStep = 1>
struct SwizzledRows {
  static constexpr int kPitch = RowBytes;
  static constexpr u32 kPeriod = max(128, RowBytes* RowStep);
  static constexpr u32 kKeys = max(1, min(128, RowBytes* RowStep) / Granule);

  static GEMMARY_DEVICE constexpr u32 offset(u32 row, u32 byte) {
    return (row * RowBytes + byte) ^ (row * RowBytes / kPeriod % kKeys * Granule);
  }
};

}  // namespace gemmary
