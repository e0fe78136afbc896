// The nearest code to a value that has been divided by its scale. Ties go to the even one.
#pragma once

#include "layout/convert.cuh"

namespace gemmary {

// Offset is added to what is stored.
template <int Bits, int Lowest, int Offset = 0>
struct IntegerRounding {
  static constexpr int kBits = Bits;
  static constexpr f32 kSpan = (1 << Bits) - 1, kLowest = Lowest, kHighest = Lowest + kSpan;

  static GEMMARY_DEVICE u8 code(f32 value, f32 zero_point) {
    return s32(max(+kLowest, min(arch::round(value) + zero_point, +kHighest))) + Offset;
  }
};

// Whatever the architecture can convert.
template <int ExponentBits, int FractionBits, int Highest>
struct FloatRounding {
  static constexpr int kBits = 1 + ExponentBits + FractionBits;
  static constexpr f32 kHighest = Highest;

  static GEMMARY_DEVICE u8 code(f32 value, f32) {
    constexpr int kLeast = 127 + 2 - (1 << (ExponentBits - 1));
    const f32 magnitude = min(arch::abs(value), +kHighest);
    // An addition rounds it, to a float whose last place is the code's. That counts on from the
    // start of the binade, and a carry lands in the code's exponent by itself.
    const u32 exponent = max(u32(kLeast), bit_cast<u32>(magnitude) >> 23);
    const u32 magic = (exponent + 23 - FractionBits) << 23;
    const u32 count = bit_cast<u32>(magnitude + bit_cast<f32>(magic)) - magic;
    return count + ((exponent - kLeast) << FractionBits) + (u32(value < 0) << (kBits - 1));
  }
};

// Among the levels that the generated file gives, which rise to 1.
template <class Config>
struct LevelRounding {
  static constexpr int kBits = 4;
  static constexpr f32 kHighest = 1;

  static GEMMARY_DEVICE u8 code(f32 value, f32) {
    int below = 0;
#pragma unroll
    for (int i = 0; i < 15; ++i) below += value > (Config::level(i) + Config::level(i + 1)) / 2;
    return below;
  }
};

}  // namespace gemmary
