// Conversions and elementary functions.
#pragma once

#include "layout/element.cuh"

namespace gemmary::arch {

GEMMARY_DEVICE f32 widen(f16 value) {
  f32 wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
  return wide;
}

GEMMARY_DEVICE f32 widen(bf16 value) { return bit_cast<f32>(u32(value.bits) << 16); }
GEMMARY_DEVICE f32 widen(e5m2 value) { return widen(f16{u16(value.bits << 8)}); }

GEMMARY_DEVICE f32 widen(e4m3 value) {
  u32 pair;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(u16(value.bits)));
  return widen(f16{u16(pair)});
}

template <class To>
GEMMARY_DEVICE To narrow(f32 value) {
  u16 bits;
  if constexpr (kSame<To, f16>) {
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  } else if constexpr (kSame<To, bf16>) {
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  } else if constexpr (kSame<To, e4m3>) {
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %1;" : "=h"(bits) : "f"(value));
  } else {
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %1;" : "=h"(bits) : "f"(value));
  }
  return To{Unsigned<sizeof(To)>(bits)};
}

template <class To>
GEMMARY_DEVICE u32 narrow_pair(f32 low, f32 high) {
#if __CUDA_ARCH__ >= 800
  u32 pair;
  if constexpr (kSame<To, f16>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
#else
  return narrow<To>(low).bits | u32(narrow<To>(high).bits) << 16;
#endif
}

// Fused, on two f16s or two bf16s at once.
template <class Half>
GEMMARY_DEVICE u32 multiply_add_pairs(u32 a, u32 b, u32 c) {
  u32 result;
  if constexpr (kSame<Half, f16>) {
    asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  } else {
    asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  }
  return result;
}

// Each of the selector's low four nibbles, from 0 to 7, names a byte of `low` or of `high`.
GEMMARY_DEVICE u32 select_bytes(u32 low, u32 high, u32 selector) {
  asm("prmt.b32 %0, %0, %1, %2;" : "+r"(low) : "r"(high), "r"(selector));
  return low;
}

// (bits & mask) | others. With two constants, the compiler would take two instructions.
GEMMARY_DEVICE u32 mask_or(u32 bits, u32 mask, u32 others) {
  asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(bits) : "r"(mask), "r"(others));
  return bits;
}

// Two e4m3s, in the low bytes, as two f16s.
GEMMARY_DEVICE u32 widen_e4m3_pair(u32 bytes) {
#if __CUDA_ARCH__ >= 890
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(bytes) : "h"(u16(bytes)));
  return bytes;
#else
  const u32 spread = select_bytes(bytes, 0, 0x4140), magnitudes = spread & 0x007f007f;
  // Only a NaN's magnitude carries into the sign's place.
  const u32 nans = ((magnitudes + 0x00010001) & 0x00800080) * 0xff;
  const u32 small = (spread & 0x00800080) << 8 | magnitudes << 7 | nans;
  return multiply_add_pairs<f16>(small, 0x5c005c00, 0x80008000);
#endif
}

// Saturates, and takes NaN to zero.
GEMMARY_DEVICE s32 round_to_s32(f32 value) { return __float2int_rn(value); }
GEMMARY_DEVICE s32 round_to_s32(f64 value) { return value == value ? __double2int_rn(value) : 0; }

GEMMARY_DEVICE f32 abs(f32 x) { return fabsf(x); }
GEMMARY_DEVICE f64 abs(f64 x) { return fabs(x); }

GEMMARY_DEVICE f32 exp(f32 x) { return ::expf(x); }
GEMMARY_DEVICE f64 exp(f64 x) { return ::exp(x); }
GEMMARY_DEVICE f32 log(f32 x) { return ::logf(x); }
GEMMARY_DEVICE f64 log(f64 x) { return ::log(x); }
GEMMARY_DEVICE f32 sqrt(f32 x) { return ::sqrtf(x); }
GEMMARY_DEVICE f64 sqrt(f64 x) { return ::sqrt(x); }
GEMMARY_DEVICE f32 hypot(f32 x, f32 y) { return ::hypotf(x, y); }
GEMMARY_DEVICE f64 hypot(f64 x, f64 y) { return ::hypot(x, y); }
GEMMARY_DEVICE f32 tanh(f32 x) { return ::tanhf(x); }
GEMMARY_DEVICE f64 tanh(f64 x) { return ::tanh(x); }
GEMMARY_DEVICE f32 erf(f32 x) { return ::erff(x); }
GEMMARY_DEVICE f64 erf(f64 x) { return ::erf(x); }
GEMMARY_DEVICE f32 rsqrt(f32 x) { return ::rsqrtf(x); }
GEMMARY_DEVICE f64 rsqrt(f64 x) { return ::rsqrt(x); }
GEMMARY_DEVICE f32 round(f32 x) { return ::rintf(x); }
GEMMARY_DEVICE f64 round(f64 x) { return ::rint(x); }
GEMMARY_DEVICE f32 sin(f32 x) { return ::sinf(x); }
GEMMARY_DEVICE f64 sin(f64 x) { return ::sin(x); }
GEMMARY_DEVICE f32 cos(f32 x) { return ::cosf(x); }
GEMMARY_DEVICE f64 cos(f64 x) { return ::cos(x); }
GEMMARY_DEVICE f32 floor(f32 x) { return ::floorf(x); }
GEMMARY_DEVICE f64 floor(f64 x) { return ::floor(x); }
GEMMARY_DEVICE f32 ceil(f32 x) { return ::ceilf(x); }
GEMMARY_DEVICE f64 ceil(f64 x) { return ::ceil(x); }
GEMMARY_DEVICE f32 log1p(f32 x) { return ::log1pf(x); }
GEMMARY_DEVICE f64 log1p(f64 x) { return ::log1p(x); }
GEMMARY_DEVICE f32 expm1(f32 x) { return ::expm1f(x); }
GEMMARY_DEVICE f64 expm1(f64 x) { return ::expm1(x); }
GEMMARY_DEVICE f32 pow(f32 x, f32 y) { return ::powf(x, y); }
GEMMARY_DEVICE f64 pow(f64 x, f64 y) { return ::pow(x, y); }
GEMMARY_DEVICE f32 fmod(f32 x, f32 y) { return ::fmodf(x, y); }
GEMMARY_DEVICE f64 fmod(f64 x, f64 y) { return ::fmod(x, y); }

// A NaN that one of these returned comes back from it unchanged.
GEMMARY_DEVICE f32 max_or_nan(f32 a, f32 b) {
#if __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
#else
  return a == a && !(a >= b) ? b : a;
#endif
}

GEMMARY_DEVICE f32 min_or_nan(f32 a, f32 b) {
#if __CUDA_ARCH__ >= 800
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
#else
  return a == a && !(a <= b) ? b : a;
#endif
}

// The f32 forms are one instruction each, good to two units in the last place, and flush
// subnormal numbers to zero.
GEMMARY_DEVICE f32 fast_exp2(f32 x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
GEMMARY_DEVICE f64 fast_exp2(f64 x) { return ::exp2(x); }

GEMMARY_DEVICE f32 fast_reciprocal(f32 x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
GEMMARY_DEVICE f64 fast_reciprocal(f64 x) { return 1 / x; }

}  // namespace gemmary::arch
