// The emulator's twin of arch/numeric.cuh.
#pragma once

#include "layout/element.cuh"

namespace gemmary::arch {

template <class Narrow>
constexpr Format kFormat = kSame<Narrow, f16>    ? Format::f16
                           : kSame<Narrow, bf16> ? Format::bf16
                           : kSame<Narrow, e4m3> ? Format::e4m3
                                                 : Format::e5m2;

template <class From>
f32 widen(From value) {
  return machine::decode_float(kFormat<From>, value.bits);
}

template <class To>
To narrow(f32 value) {
  return To{Unsigned<sizeof(To)>(machine::encode_float(kFormat<To>, value))};
}

template <class To>
u32 narrow_pair(f32 low, f32 high) {
  return narrow<To>(low).bits | u32(narrow<To>(high).bits) << 16;
}

// Every use has a sum that f32 holds exactly, so there is only one rounding.
template <class Half>
u32 multiply_add_pairs(u32 a, u32 b, u32 c) {
  const auto half = [&](int shift) {
    const auto of = [&](u32 pair) { return f64(widen(Half{u16(pair >> shift)})); };
    return f32(of(a) * of(b) + of(c));
  };
  return narrow_pair<Half>(half(0), half(16));
}

inline u32 select_bytes(u32 low, u32 high, u32 selector) {
  u32 selected = 0;
  for (int i = 0; i < 4; ++i)
    selected |= u32(u8((u64(high) << 32 | low) >> 8 * (selector >> 4 * i & 7))) << 8 * i;
  return selected;
}

inline u32 mask_or(u32 bits, u32 mask, u32 others) { return (bits & mask) | others; }

inline u32 widen_e4m3_pair(u32 bytes) {
  return narrow_pair<f16>(widen(e4m3{u8(bytes)}), widen(e4m3{u8(bytes >> 8)}));
}

inline s32 round_to_s32(f64 value) {
  return value != value ? 0 : s32(__builtin_rint(max(-0x1p31, min(value, 0x1p31 - 1))));
}

inline f32 abs(f32 x) { return __builtin_fabsf(x); }
inline f64 abs(f64 x) { return __builtin_fabs(x); }

inline f32 exp(f32 x) { return __builtin_expf(x); }
inline f64 exp(f64 x) { return __builtin_exp(x); }
inline f32 log(f32 x) { return __builtin_logf(x); }
inline f64 log(f64 x) { return __builtin_log(x); }
inline f32 sqrt(f32 x) { return __builtin_sqrtf(x); }
inline f64 sqrt(f64 x) { return __builtin_sqrt(x); }
inline f32 hypot(f32 x, f32 y) { return __builtin_hypotf(x, y); }
inline f64 hypot(f64 x, f64 y) { return __builtin_hypot(x, y); }
inline f32 tanh(f32 x) { return __builtin_tanhf(x); }
inline f64 tanh(f64 x) { return __builtin_tanh(x); }
inline f32 erf(f32 x) { return __builtin_erff(x); }
inline f64 erf(f64 x) { return __builtin_erf(x); }
inline f32 round(f32 x) { return __builtin_rintf(x); }
inline f64 round(f64 x) { return __builtin_rint(x); }
inline f32 sin(f32 x) { return __builtin_sinf(x); }
inline f64 sin(f64 x) { return __builtin_sin(x); }
inline f32 cos(f32 x) { return __builtin_cosf(x); }
inline f64 cos(f64 x) { return __builtin_cos(x); }
inline f32 floor(f32 x) { return __builtin_floorf(x); }
inline f64 floor(f64 x) { return __builtin_floor(x); }
inline f32 ceil(f32 x) { return __builtin_ceilf(x); }
inline f64 ceil(f64 x) { return __builtin_ceil(x); }
inline f32 log1p(f32 x) { return __builtin_log1pf(x); }
inline f64 log1p(f64 x) { return __builtin_log1p(x); }
inline f32 expm1(f32 x) { return __builtin_expm1f(x); }
inline f64 expm1(f64 x) { return __builtin_expm1(x); }
inline f32 pow(f32 x, f32 y) { return __builtin_powf(x, y); }
inline f64 pow(f64 x, f64 y) { return __builtin_pow(x, y); }
inline f32 fmod(f32 x, f32 y) { return __builtin_fmodf(x, y); }
inline f64 fmod(f64 x, f64 y) { return __builtin_fmod(x, y); }
inline f32 rsqrt(f32 x) { return 1 / sqrt(x); }
inline f64 rsqrt(f64 x) { return 1 / sqrt(x); }

inline f32 max_or_nan(f32 a, f32 b) { return a == a && !(a >= b) ? b : a; }
inline f32 min_or_nan(f32 a, f32 b) { return a == a && !(a <= b) ? b : a; }

inline f32 flush_subnormal(f32 x) { return abs(x) < 0x1p-126f ? x * 0 : x; }

inline f32 fast_exp2(f32 x) { return flush_subnormal(__builtin_exp2f(x)); }
inline f64 fast_exp2(f64 x) { return __builtin_exp2(x); }
inline f32 fast_reciprocal(f32 x) { return flush_subnormal(1 / flush_subnormal(x)); }
inline f64 fast_reciprocal(f64 x) { return 1 / x; }

}  // namespace gemmary::arch
