// Turns a weight's codes into 16-bit floats in registers, a pair at a time.
//
// For each line and each step of 16 along K, a tensor core wants two pairs from lane q of a quad:
// K at 2q and 2q + 1, and the same eight further on. Codes of eight bits lie in the order of K.
// Those of four lie in runs of 32, where word q is lane q's: its pair p is in nibbles p and p + 4.
//
// Each class of codes has `pair`, which gives their values with no scale. Those stay exact in f16
// when divided by 2^kBinades, which brings the largest near 1.
#pragma once

#include "encoding/blocks.cuh"
#include "layout/convert.cuh"

namespace gemmary {

constexpr u32 kBothHalves = 0x00010001, kSigns = 0x8000 * kBothHalves;

template <class Half>
GEMMARY_DEVICE u32 pair_of(f32 value) {
  return arch::narrow_pair<Half>(value, value);
}

template <class Half>
GEMMARY_DEVICE constexpr u32 pair_of_power(int exponent) {
  return kBothHalves * (kSame<Half, f16> ? (15 + exponent) << 10 : (127 + exponent) << 7);
}

template <class Half>
GEMMARY_DEVICE u32 multiply_pairs(u32 a, u32 b) {
  return arch::multiply_add_pairs<Half>(a, b, kSigns);
}

template <class Half>
GEMMARY_DEVICE u32 subtract_pairs(u32 a, u32 b) {
  return arch::multiply_add_pairs<Half>(b, pair_of_power<Half>(0) | kSigns, a);
}

// The power of two whose lowest bits count in ones. A small integer put there is added to it.
template <class Half>
constexpr u32 kMagic = kSame<Half, f16> ? 0x6400 * kBothHalves : 0x4300 * kBothHalves;

// Codes that need no table and have no zero points. The others override what differs.
struct BareCodes {
  template <class Params>
  GEMMARY_DEVICE void begin(const Params&, int /*range*/) {}

  // What `pair` needs of a zero point. It is worked out once for a block.
  static GEMMARY_DEVICE u32 bias(int /*zero_point*/) { return 0; }
};

// u4, and s4, which is stored as 8 more.
template <class Half, int Offset>
struct NibbleCodes : BareCodes {
  static constexpr int kBinades = 3;

  static GEMMARY_DEVICE u32 bias(int zero_point) {
    return kMagic<Half> + (zero_point + Offset) * kBothHalves;
  }

  GEMMARY_DEVICE u32 pair(u32 word, int p, u32 bias) const {
    const u32 biased = arch::mask_or(word >> 4 * p, 15 * kBothHalves, kMagic<Half>);
    return subtract_pairs<Half>(biased, bias);
  }
};

// s8 and u8.
template <class Half, bool IsSigned>
struct ByteCodes : BareCodes {
  static constexpr int kBinades = 7;

  static GEMMARY_DEVICE u32 bias(int zero_point) {
    if constexpr (kSame<Half, f16>)
      return kMagic<f16> + (zero_point + 128 * IsSigned) * kBothHalves;
    return pair_of<bf16>(f32(-zero_point - 128 * IsSigned));
  }

  GEMMARY_DEVICE u32 pair(u32 bytes, int, u32 bias) const {
    if constexpr (kSame<Half, f16>) {
      const u32 spread = arch::select_bytes(bytes, kMagic<f16>, 0x5150);
      return subtract_pairs<f16>(spread ^ 0x80 * IsSigned * kBothHalves, bias);
    } else {
      // bf16's fraction has only seven bits, but its least 256 values are evenly spaced, at 2^-133.
      const u32 tiny = arch::select_bytes(bytes ^ 0x8080 * IsSigned, 0, 0x4140);
      return arch::multiply_add_pairs<bf16>(multiply_pairs<bf16>(tiny, pair_of_power<bf16>(127)),
                                            pair_of_power<bf16>(6), bias);
    }
  }
};

// e4m3 and e5m2.
template <class Half, class Code>
struct FloatCodes : BareCodes {
  static constexpr int kBinades = 8;

  GEMMARY_DEVICE u32 pair(u32 bytes, int, u32) const {
    const u32 halves =
        kSame<Code, e4m3> ? arch::widen_e4m3_pair(bytes) : arch::select_bytes(bytes, 0, 0x1404);
    if constexpr (kSame<Half, f16>) return halves;
    return arch::narrow_pair<bf16>(arch::widen(f16{u16(halves)}),
                                   arch::widen(f16{u16(halves >> 16)}));
  }
};

// e2m1. Its bits become the sign, the lowest of the exponent and the highest of the fraction.
template <class Half>
struct E2m1Codes : BareCodes {
  static constexpr int kBinades = 2;

  GEMMARY_DEVICE u32 pair(u32 word, int p, u32) const {
    constexpr int kPlace = kSame<Half, f16> ? 9 : 6;
    const u32 on_top = word << (12 - 4 * p);
    const u32 tiny =
        arch::mask_or(on_top >> (12 - kPlace), (7 << kPlace) * kBothHalves, on_top & kSigns);
    return multiply_pairs<Half>(tiny, pair_of_power<Half>(kSame<Half, f16> ? 14 : 126));
  }
};

// nf4: each code stands for one of 16 levels, which the call gives.
template <class Half, class Levels>
class LevelCodes : public BareCodes {
 public:
  static constexpr int kBinades = 0;

  template <class Params>
  GEMMARY_DEVICE void begin(const Params& params, int range) {
    arch::await_previous_kernel();
    const auto level = [&](int code) {
      return arch::load_global<f32>(Levels::matrix(params, range).address({}, {0, code}));
    };
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const u32 first = arch::narrow_pair<Half>(level(4 * i), level(4 * i + 1));
      const u32 second = arch::narrow_pair<Half>(level(4 * i + 2), level(4 * i + 3));
      lows_[i] = arch::select_bytes(first, second, 0x6420);
      highs_[i] = arch::select_bytes(first, second, 0x7531);
    }
  }

  // The two pairs of a step share all but the last instruction.
  GEMMARY_DEVICE u32 pair(u32 word, int p, u32) const {
    const u32 codes = arch::select_bytes(word, 0, p / 2 ? 0x31 : 0x20);
    return arch::select_bytes(looked_up(lows_, codes), looked_up(highs_, codes),
                              p % 2 ? 0x7351 : 0x6240);
  }

 private:
  // A table's bytes for four codes. One selection reaches only eight.
  static GEMMARY_DEVICE u32 looked_up(const u32 (&table)[4], u32 codes) {
    return arch::select_bytes(arch::select_bytes(table[0], table[1], codes & 0x7777),
                              arch::select_bytes(table[2], table[3], codes & 0x7777),
                              arch::mask_or(codes >> 1, 0x4444, 0x3210));
  }

  u32 lows_[4], highs_[4];
};

// B's codes, with their zero points and those of their scales that vary along K.
template <class Config>
class Converter {
  using B = typename Config::B;
  using Half = typename Config::A::Element;
  using Codes = typename B::Codes;
  // A wider scale may be far below f16's range, though the values that it gives are not.
  static constexpr int kShift =
      kSame<Half, f16> && B::Scales::kVariesAlongK && !kSame<typename B::Scales::Element, f16>
          ? Codes::kBinades
          : 0;

 public:
  // One load brings this many of a lane's pairs, and its loads are that many bytes apart.
  static constexpr int kPairsPerLoad = B::kPacking == 2 ? 4 : 1;
  static constexpr int kLoadPitch = B::kPacking == 2 ? 16 : 8;
  using Bits = Either<B::kPacking == 2, u32, u16>;

  // What one line needs throughout a block.
  struct Block {
    u32 scale, bias;
  };

  GEMMARY_DEVICE explicit Converter(const typename Config::Params& params) {
#pragma unroll
    for (int range = 0; range < Config::Pairing::kRanges; ++range)
      codes_[range].begin(params, range);
  }

  template <class Scale, class ZeroPoint>
  static GEMMARY_DEVICE Block block_of(Scale scale, ZeroPoint zero_point) {
    const u32 bias = Codes::bias(B::ZeroPoints::kExists ? int(zero_point) : 0);
    if constexpr (kSame<Scale, Half>) {
      return {arch::select_bytes(scale.bits, 0, 0x1010), bias};
    } else {
      return {pair_of<Half>(convert<f32>(scale) * (1 << kShift)), bias};
    }
  }

  // The p-th pair among those that a load brought.
  GEMMARY_DEVICE u32 pair(int range, u32 bits, int p, Block block) const {
    u32 value = codes_[range].pair(bits, p, block.bias);
    if constexpr (kShift > 0) value = multiply_pairs<Half>(value, pair_of_power<Half>(-kShift));
    return B::Scales::kVariesAlongK ? multiply_pairs<Half>(value, block.scale) : value;
  }

 private:
  Codes codes_[Config::Pairing::kRanges];
};

}  // namespace gemmary
