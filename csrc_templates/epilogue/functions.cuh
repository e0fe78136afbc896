// The functions of the epilogue language. NaN and infinity go through them as in torch.
#pragma once

#include "layout/convert.cuh"

namespace gemmary::functions {

using arch::abs;
using arch::ceil;
using arch::cos;
using arch::erf;
using arch::exp;
using arch::expm1;
using arch::floor;
using arch::log;
using arch::log1p;
using arch::pow;
using arch::round;
using arch::rsqrt;
using arch::sin;
using arch::sqrt;
using arch::tanh;

constexpr f64 kLog2E = 1.4426950408889634;

// For integers. arch/ has the forms for floats.
template <class T>
GEMMARY_DEVICE T abs(T x) {
  return x < 0 ? -x : x;
}
template <class T>
GEMMARY_DEVICE T round(T x) {
  return x;
}
template <class T>
GEMMARY_DEVICE T floor(T x) {
  return x;
}
template <class T>
GEMMARY_DEVICE T ceil(T x) {
  return x;
}

// Python's `%`, which has the divisor's sign. An integer divided by 0 leaves 0, as in NumPy.
template <class T>
GEMMARY_DEVICE T remainder(T x, T y) {
  T rest;
  if constexpr (kInteger<T>) {
    // The lowest integer divided by -1 would overflow.
    rest = y == 0 || y == -1 ? 0 : x % y;
  } else {
    rest = arch::fmod(x, y);
  }
  return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

// Python's `//`. An integer divided by 0 gives 0.
template <class T>
GEMMARY_DEVICE T floor_divide(T x, T y) {
  T rest, quotient;
  if constexpr (kInteger<T>) {
    if (y == 0 || y == -1) return T(Unsigned<sizeof(T)>(x) * y);
    rest = x % y;
    quotient = x / y;
  } else {
    if (y == 0) return x / y;
    // x / y may round up to a whole number that it is really short of.
    rest = arch::fmod(x, y);
    quotient = round((x - rest) / y);
  }
  return rest != 0 && (rest < 0) != (y < 0) ? quotient - 1 : quotient;
}

template <int Exponent, class T>
GEMMARY_DEVICE T whole_power(T x) {
  if constexpr (Exponent == 0) {
    return convert<T>(1);
  } else if constexpr (Exponent == 1) {
    return x;
  } else if constexpr (Exponent % 2) {
    return x * whole_power<Exponent - 1>(x);
  } else {
    return whole_power<Exponent / 2>(x * x);
  }
}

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
GEMMARY_DEVICE Complex<T> exp(Complex<T> x) {
  const T size = exp(x.real);
  return {size * cos(x.imag), x.imag == 0 ? x.imag : size * sin(x.imag)};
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
GEMMARY_DEVICE T softplus(T x) {
  return relu(x) + log1p(exp(-abs(x)));
}

template <class T>
GEMMARY_DEVICE T hardswish(T x) {
  return x * (clamp(x + 3, T(0), T(6)) * T(1 / 6.0));
}

GEMMARY_DEVICE f64 gelu(f64 x) { return 0.5 * x * (1 + erf(x * 0.7071067811865476)); }

// erf is too long for an epilogue to be unrolled. This polynomial is the logarithm of the normal
// distribution's tail, fitted so that the tail errs by under 2^-24. It only ever falls.
GEMMARY_DEVICE f32 gelu(f32 x) {
  constexpr f32 kCoefficients[] = {3.93563423e-5f,  -1.8609548e-4f, -1.37104449e-4f, 7.06359604e-3f,
                                   -5.24962731e-2f, -0.459208161f,  -1.15110517f,    -1};
  f32 exponent = -2.83280883e-6f;
#pragma unroll
  for (const f32 coefficient : kCoefficients) exponent = exponent * abs(x) + coefficient;
  const f32 tail = arch::fast_exp2(exponent);
  return x * (x < 0 ? tail : 1 - tail);
}

// (1 + tanh u) / 2 is 1 / (1 + exp(-2u)), which does not cancel for negative u.
template <class T>
GEMMARY_DEVICE T gelu_tanh(T x) {
  constexpr f64 kLinear = -2 * 0.7978845608028654 * kLog2E;  // sqrt(2 / pi)
  const T exponent = x * (T(kLinear) + T(kLinear * 0.044715) * x * x);
  return x * arch::fast_reciprocal(1 + arch::fast_exp2(exponent));
}

}  // namespace gemmary::functions
