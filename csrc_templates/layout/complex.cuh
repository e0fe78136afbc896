// Arithmetic on complex numbers, which mix with real ones of the same precision.
#pragma once

#include "arch/thread.cuh"
#include "layout/element.cuh"

namespace gemmary {

template <class T>
GEMMARY_DEVICE Complex<T> operator-(Complex<T> x) {
  return {-x.real, -x.imag};
}
template <class T>
GEMMARY_DEVICE Complex<T> operator+(Complex<T> x, Complex<T> y) {
  return {x.real + y.real, x.imag + y.imag};
}
template <class T>
GEMMARY_DEVICE Complex<T> operator+(Complex<T> x, T y) {
  return {x.real + y, x.imag};
}
template <class T>
GEMMARY_DEVICE Complex<T> operator+(T x, Complex<T> y) {
  return y + x;
}
template <class T, class Other>
GEMMARY_DEVICE Complex<T> operator-(Complex<T> x, Other y) {
  return x + -y;
}
template <class T>
GEMMARY_DEVICE Complex<T> operator-(T x, Complex<T> y) {
  return x + -y;
}
template <class T>
GEMMARY_DEVICE void operator+=(Complex<T>& x, Complex<T> y) {
  x = x + y;
}

template <class T>
GEMMARY_DEVICE Complex<T> operator*(Complex<T> x, T y) {
  return {x.real * y, x.imag * y};
}
template <class T>
GEMMARY_DEVICE Complex<T> operator*(T x, Complex<T> y) {
  return y * x;
}
// A real alpha arrives as a complex number, and must not turn an infinite part into NaN.
template <class T>
GEMMARY_DEVICE Complex<T> operator*(Complex<T> x, Complex<T> y) {
  if (x.imag == 0) return x.real * y;
  return {x.real * y.real - x.imag * y.imag, x.real * y.imag + x.imag * y.real};
}

template <class T>
GEMMARY_DEVICE Complex<T> operator/(Complex<T> x, T y) {
  return {x.real / y, x.imag / y};
}
// Both are scaled first, since the square of the divisor may be out of range, and so may the
// dividend's terms.
template <class T, class Other>
GEMMARY_DEVICE Complex<T> operator/(Other x, Complex<T> y) {
  const T size = max(max(y.real, -y.real), max(y.imag, -y.imag));
  const Complex<T> unit = y / size;
  const T norm = unit.real * unit.real + unit.imag * unit.imag;
  return x / size * (Complex<T>{unit.real, -unit.imag} / norm);
}

template <class T>
GEMMARY_DEVICE bool operator==(Complex<T> x, Complex<T> y) {
  return x.real == y.real && x.imag == y.imag;
}
template <class T>
GEMMARY_DEVICE bool operator==(Complex<T> x, T y) {
  return x.real == y && x.imag == 0;
}
template <class T>
GEMMARY_DEVICE bool operator==(T x, Complex<T> y) {
  return y == x;
}

namespace arch {

template <class T>
GEMMARY_DEVICE Complex<T> shuffle(Complex<T> value, int source_lane) {
  const T real = shuffle(value.real, source_lane);
  return {real, shuffle(value.imag, source_lane)};
}

template <class T>
GEMMARY_DEVICE void pin(Complex<T>& value) {
  pin(value.real);
  pin(value.imag);
}

}  // namespace arch
}  // namespace gemmary
