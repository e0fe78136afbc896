// The functions of the epilogue language. NaN and infinity go through them as in torch.
#pragma once

#include "layout/convert.cuh"

namespace gemmary::functions {

using arch::abs;
using arch::erf;
using arch::exp;
using arch::log;
using arch::round;
using arch::rsqrt;
using arch::sqrt;
using arch::tanh;

constexpr f64 kLog2E = 1.4426950408889634;

GEMMARY_DEVICE s64 abs(s64 x) { return x < 0 ? -x : x; }
GEMMARY_DEVICE s64 round(s64 x) { return x; }

template <class T>
GEMMARY_DEVICE T max(T a, T b) {
  return a < b || b != b ? b : a;
}

template <class T>
GEMMARY_DEVICE T min(T a, T b) {
  return b < a || b != b ? b : a;
}

template <class T>
GEMMARY_DEVICE T clamp(T x, T low, T high) {
  return min(max(x, low), high);
}

template <class T, class Then, class Otherwise>
GEMMARY_DEVICE auto where(T condition, Then then, Otherwise otherwise) {
  using Both = decltype(then + otherwise);
  return condition != 0 ? convert<Both>(then) : convert<Both>(otherwise);
}

template <class T>
GEMMARY_DEVICE T abs(Complex<T> x) {
  return arch::hypot(x.real, x.imag);
}

template <class T>
GEMMARY_DEVICE T conj(T x) {
  if constexpr (kComplex<T>) x.imag = -x.imag;
  return x;
}

template <class T>
GEMMARY_DEVICE auto real(T x) {
  if constexpr (kComplex<T>) {
    return x.real;
  } else {
    return x;
  }
}

template <class T>
GEMMARY_DEVICE auto imag(T x) {
  if constexpr (kComplex<T>) {
    return x.imag;
  } else {
    return T(0);
  }
}

template <class T>
GEMMARY_DEVICE T relu(T x) {
  return x < 0 ? T(0) : x;
}

template <class T>
GEMMARY_DEVICE T leaky_relu(T x, T slope) {
  return x < 0 ? x * slope : x;
}

template <class T>
GEMMARY_DEVICE T sigmoid(T x) {
  return arch::fast_reciprocal(1 + arch::fast_exp2(x * T(-kLog2E)));
}

template <class T>
GEMMARY_DEVICE T silu(T x) {
  return x * sigmoid(x);
}

template <class T>
GEMMARY_DEVICE T hardswish(T x) {
  return x * (clamp(x + 3, T(0), T(6)) * T(1 / 6.0));
}

template <class T>
GEMMARY_DEVICE T gelu(T x) {
  return T(0.5) * x * (1 + erf(x * T(0.7071067811865476)));
}

// (1 + tanh u) / 2 is 1 / (1 + exp(-2u)), which does not cancel for negative u.
template <class T>
GEMMARY_DEVICE T gelu_tanh(T x) {
  constexpr f64 kLinear = -2 * 0.7978845608028654 * kLog2E;  // sqrt(2 / pi)
  const T exponent = x * (T(kLinear) + T(kLinear * 0.044715) * x * x);
  return x * arch::fast_reciprocal(1 + arch::fast_exp2(exponent));
}

}  // namespace gemmary::functions
