// How wgmma is told where an operand lies in shared memory.
#pragma once

#include "layout/element.cuh"

namespace gemmary {

// The operand is swizzled over Span bytes, in boxes BoxBytes apart. Distances count 16 bytes.
template <int Span, int BoxBytes>
GEMMARY_DEVICE u64 matrix_descriptor(u32 address) {
  constexpr u64 kSwizzle = Span == 128 ? 1 : Span == 64 ? 2 : 3;
  constexpr u64 kShape = kSwizzle << 62 | u64(8 * Span / 16) << 32 | u64(BoxBytes / 16) << 16;
  return kShape | (address & 0x3ffff) / 16;
}

}  // namespace gemmary
