// Conjugation of A and B, chosen at run time.
#pragma once

#include "layout/element.cuh"

namespace gemmary {

template <class T>
GEMMARY_DEVICE T negate_if(u32 condition, T value) {
  using Bits = Unsigned<sizeof(T)>;
  return bit_cast<T>(Bits(bit_cast<Bits>(value) ^ Bits(condition) << 8 * sizeof(T) - 1));
}

// conj(a) b is conj(a conj(b)), so the mainloop only ever changes B.
struct Conjugation {
  u32 flips_b, flips_product;

  template <class Params>
  static GEMMARY_DEVICE Conjugation of(const Params& params) {
    return {params.a.flipped ^ params.b.flipped, params.a.flipped};
  }

  template <class T>
  GEMMARY_DEVICE T imag_of_b(Complex<T> b) const {
    return negate_if(flips_b, b.imag);
  }

  // What B's imaginary part multiplies: a times i, or times -i.
  template <class T>
  GEMMARY_DEVICE Complex<T> turned(Complex<T> a) const {
    return {negate_if(flips_b ^ 1, a.imag), negate_if(flips_b, a.real)};
  }

  template <class T>
  GEMMARY_DEVICE Complex<T> product(T real, T imag) const {
    return {real, negate_if(flips_product, imag)};
  }

  // From B as it is stored, times A's real part and times A's imaginary part.
  template <class T>
  GEMMARY_DEVICE Complex<T> combined(Complex<T> by_real, Complex<T> by_imag) const {
    return product(by_real.real - imag_of_b(by_imag), by_imag.real + imag_of_b(by_real));
  }
};

}  // namespace gemmary
