// Numeric conversion: to nearest even, saturating for integers and 8-bit floats.
#pragma once

#include "arch/numeric.cuh"
#include "layout/complex.cuh"
#include "layout/vector.cuh"

namespace gemmary {

template <class T>
constexpr bool kHalf = kSame<T, f16> || kSame<T, bf16>;
template <class T>
constexpr bool kQuarter = kSame<T, e4m3> || kSame<T, e5m2>;
template <class T>
constexpr bool kInteger = kSame<T, s8> || kSame<T, u8> || kSame<T, s32> || kSame<T, s64>;

// Rounding to odd keeps a second rounding, to a narrower float, from landing on a false tie.
GEMMARY_DEVICE f32 round_to_odd(f64 value) {
  const f32 nearest = f32(value);
  const u32 bits = bit_cast<u32>(nearest);
  if (f64(nearest) == value || value != value || (bits & 1)) return nearest;
  return bit_cast<f32>(arch::abs(f64(nearest)) < arch::abs(value) ? bits + 1 : bits - 1);
}

template <class To, class From>
GEMMARY_DEVICE To convert(From value) {
  if constexpr (kSame<To, From>) {
    return value;
  } else if constexpr (kComplex<From>) {
    return {convert<typename To::Part>(value.real), convert<typename To::Part>(value.imag)};
  } else if constexpr (kComplex<To>) {
    return {convert<typename To::Part>(value), {}};
  } else if constexpr (kHalf<From> || kQuarter<From>) {
    return convert<To>(arch::widen(value));
  } else if constexpr ((kHalf<To> || kQuarter<To>) && kSame<From, f64>) {
    return arch::narrow<To>(round_to_odd(value));
  } else if constexpr (kHalf<To> || kQuarter<To>) {
    return arch::narrow<To>(f32(value));
  } else if constexpr (kInteger<To> && !kInteger<From>) {
    return convert<To>(arch::round_to_s32(value));
  } else if constexpr (kInteger<To> && kSame<From, s64>) {
    return convert<To>(s32(max(-0x80000000ll, min(value, 0x7fffffffll))));
  } else if constexpr (kSame<To, s8>) {
    return To(max(-128, min(s32(value), 127)));
  } else if constexpr (kSame<To, u8>) {
    return To(max(0, min(s32(value), 255)));
  } else {
    return To(value);
  }
}

// Converts to the precision of Real, and stays complex if it was.
template <class Real, class From>
GEMMARY_DEVICE auto promote(From value) {
  return convert<Either<kComplex<From>, Complex<Real>, Real>>(value);
}

template <class To, int Count, class From>
GEMMARY_DEVICE Vector<To, Count> pack(const From* values) {
  Vector<To, Count> packed;
  if constexpr (kHalf<To> && kSame<From, f32> && Count > 1) {
#pragma unroll
    for (int i = 0; i < Count; i += 2) {
      packed.words[i / 2] = arch::narrow_pair<To>(values[i], values[i + 1]);
    }
  } else {
#pragma unroll
    for (int i = 0; i < Count; ++i) packed.set(i, convert<To>(values[i]));
  }
  return packed;
}

}  // namespace gemmary
