// `math: split` for f64 and c128: a product of integers, from products of their residues.
//
// kernel/measure_lines.cuh gives each row of A and column of B a power of two that scales it up to
// integers. kernel/take_residues.cuh writes those as planes of bytes, one for each modulus.
// A product of u8s multiplies the planes, and split/modular_split.cuh reduces its sums to bytes.
// The call's own kernel then joins those, in residues/from_residues.cuh, and runs the epilogue.
// If any line is uneven, the kernels between do nothing, and the last one multiplies as usual.
#pragma once

#include "arch/counter.cuh"
#include "arch/memory.cuh"
#include "arch/thread.cuh"

namespace gemmary {

// A whole number of up to 120 bits, as three terms of 40.
struct Limbs {
  f64 high, middle, low;
};

// catalog/moduli.py works these out. A real element uses only the first of each pair.
struct Plane {
  u32 modulus, offset, digits[2][2];
  Limbs weights[2];
};

// Calls visit(index, plane) with constants, which become the instructions' own operands.
template <class Moduli, int Index = 0, class Visit>
GEMMARY_DEVICE void for_each_plane(Visit visit) {
  if constexpr (Index < Moduli::kCount) {
    constexpr Plane plane = Moduli::kPlanes[Index];
    visit(Index, plane);
    for_each_plane<Moduli, Index + 1>(visit);
  }
}

template <class T>
GEMMARY_DEVICE f64& part_of(T& value, int part) {
  if constexpr (kComplex<T>) {
    return part ? value.imag : value.real;
  } else {
    return value;
  }
}

GEMMARY_DEVICE f64 power_of_two(int exponent) { return bit_cast<f64>(u64(1023 + exponent) << 52); }

// Whether the call has residues, and they suit all of its lines.
template <class Params>
GEMMARY_DEVICE bool uses_residues(const Params& params) {
  arch::await_previous_kernel();
  return params.uneven_lines && arch::load_global<s32>(params.uneven_lines) == 0;
}

}  // namespace gemmary
