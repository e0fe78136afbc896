// Element types. Narrow floats are bit patterns, so that every compiler agrees on them.
#pragma once

#include "arch/platform.cuh"
#include "layout/format.cuh"

namespace gemmary {

using s8 = signed char;
using u8 = unsigned char;
using u16 = unsigned short;
using s32 = int;
using u32 = unsigned;
using s64 = long long;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;

struct f16 {
  u16 bits;
};
struct bf16 {
  u16 bits;
};
struct e4m3 {
  u8 bits;
};
struct e5m2 {
  u8 bits;
};

template <class T>
struct Complex {
  using Part = T;
  T real, imag;
};
using c32 = Complex<f16>;
using c64 = Complex<f32>;
using c128 = Complex<f64>;

template <class T>
constexpr bool kComplex = false;
template <class T>
constexpr bool kComplex<Complex<T>> = true;
template <class T>
constexpr int kPartsOf = kComplex<T> ? 2 : 1;

template <class A, class B>
constexpr bool kSame = false;
template <class A>
constexpr bool kSame<A, A> = true;

template <class T>
constexpr int kBytes = sizeof(T);

template <bool Condition, class Then, class Else>
struct Choice {
  using Type = Then;
};
template <class Then, class Else>
struct Choice<false, Then, Else> {
  using Type = Else;
};
template <bool Condition, class Then, class Else>
using Either = typename Choice<Condition, Then, Else>::Type;

template <int Bytes>
using Unsigned = Either<Bytes == 1, u8, Either<Bytes == 2, u16, Either<Bytes == 4, u32, u64>>>;

template <class To, class From>
GEMMARY_DEVICE To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  GEMMARY_COPY_BYTES(&to, &from, sizeof(To));
  return to;
}

template <class T>
GEMMARY_DEVICE constexpr T min(T a, T b) {
  return b < a ? b : a;
}

template <class T>
GEMMARY_DEVICE constexpr T max(T a, T b) {
  return a < b ? b : a;
}

}  // namespace gemmary
