// The form in which Hopper multiplies f32 for `math: split`.
//
// A line is cut into runs of 64 values of K. Each run takes the same 256 bytes as before, and has
// a power of two for its scale. Its values are (high + low / 2048) * scale, stored as 64 f16 highs
// and then 64 f16 lows. A run that would lose bits that way takes the f32 fallback: its scale is
// negative, and its highs and lows are the upper and lower 16 of each f32's own bits.
#pragma once

#include "layout/convert.cuh"

namespace gemmary::decomposed {

constexpr int kRun = 64;
constexpr f32 kLowUnit = 0x1p-11f, kFallback = -1;

// A run's scale, from the bits of its largest magnitude and of its smallest that is not zero.
GEMMARY_DEVICE f32 scale_for(u32 largest, u32 smallest) {
  if (largest == 0) return 1;
  const int top = int(largest >> 23) - 127, bottom = int(smallest >> 23) - 127;
  // f16 has 29 binades below 2^15. Beyond 2^60 either way, a half-scaled sum could leave f32's
  // range.
  if (top - bottom > 28 || top > 60 || top < -60) return kFallback;
  return bit_cast<f32>(u32(top - 14 + 127) << 23);
}

// Encodes two values as a word of highs and a word of lows.
GEMMARY_DEVICE void encode(f32 first, f32 second, f32 scale, u32& highs, u32& lows) {
  const f32 inverse = bit_cast<f32>((254u << 23) - bit_cast<u32>(scale));
  const f32 x = first * inverse, y = second * inverse;
  highs = arch::narrow_pair<f16>(x, y);
  lows = arch::narrow_pair<f16>((x - arch::widen(f16{u16(highs)})) * (1 / kLowUnit),
                                (y - arch::widen(f16{u16(highs >> 16)})) * (1 / kLowUnit));
  if (scale < 0) {
    highs = bit_cast<u32>(first) >> 16 | bit_cast<u32>(second) & 0xffff0000;
    lows = bit_cast<u32>(first) & 0xffff | bit_cast<u32>(second) << 16;
  }
}

GEMMARY_DEVICE f32 decode(f16 high, f16 low, f32 scale) {
  return scale < 0 ? bit_cast<f32>(u32(high.bits) << 16 | low.bits)
                   : (arch::widen(high) + arch::widen(low) * kLowUnit) * scale;
}

}  // namespace gemmary::decomposed
