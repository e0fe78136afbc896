// The rules of an epilogue's reductions: sum, max and min.
#pragma once

#include "epilogue/functions.cuh"

namespace gemmary {

// Infinity, or the largest integer.
template <class T>
GEMMARY_DEVICE T beyond_all() {
  if constexpr (kSame<T, s64>) {
    return 0x7fffffffffffffff;
  } else {
    return bit_cast<f32>(0x7f800000);
  }
}

template <class T>
struct SumFold {
  using Value = T;
  static GEMMARY_DEVICE T identity() { return {}; }
  static GEMMARY_DEVICE T join(T a, T b) { return a + b; }
};

template <class T>
struct MaxFold {
  using Value = T;
  static GEMMARY_DEVICE T identity() { return -beyond_all<T>() - 1; }
  static GEMMARY_DEVICE T join(T a, T b) { return functions::max(a, b); }
};

template <class T>
struct MinFold {
  using Value = T;
  static GEMMARY_DEVICE T identity() { return beyond_all<T>(); }
  static GEMMARY_DEVICE T join(T a, T b) { return functions::min(a, b); }
};

}  // namespace gemmary
