// The functions of the epilogue language.
#pragma once

#include "arch/numeric.cuh"

namespace gemmary::functions {

// Written so that NaN passes through, as in torch.
template <class T>
GEMMARY_DEVICE T relu(T x) {
  return x < 0 ? T(0) : x;
}

template <class T>
GEMMARY_DEVICE T clamp(T x, T low, T high) {
  const T raised = x < low || low != low ? low : x;
  return high < raised || high != high ? high : raised;
}

// (1 + tanh u) / 2 is 1 / (1 + exp(-2u)), which does not cancel for negative u.
template <class T>
GEMMARY_DEVICE T gelu_tanh(T x) {
  constexpr f64 kLinear = -2 * 0.7978845608028654 * 1.4426950408889634;  // sqrt(2/pi), log2(e)
  const T exponent = x * (T(kLinear) + T(kLinear * 0.044715) * x * x);
  return x * arch::fast_reciprocal(1 + arch::fast_exp2(exponent));
}

}  // namespace gemmary::functions
