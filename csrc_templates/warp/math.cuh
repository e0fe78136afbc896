// How a warp's fragments become instructions. Each class here has the `Sums` of one instruction's
// patch of D, `add` for a pair of fragments, and `at` for the i-th sum. What they derive from a
// fragment, the compiler derives once for all the patches that share it.
#pragma once

#include "arch/mma.cuh"
#include "layout/accumulators.cuh"
#include "layout/conjugation.cuh"

namespace gemmary {

// The instruction as it is.
template <class Instruction>
struct Native {
  using Operand = typename Instruction::OperandRegister;
  using Sums = typename Instruction::Register[Instruction::kRegisters];
  static constexpr int kA = Instruction::kRegistersA, kB = Instruction::kRegistersB;

  static GEMMARY_DEVICE void add(Sums& sums, const Operand* a, const Operand* b, Conjugation = {}) {
    Instruction::issue(sums, a, b);
  }
  static GEMMARY_DEVICE auto at(const Sums& sums, int i, Conjugation = {}) {
    return sum_in(sums, i);
  }
};

// A fragment, with `derive` applied to each of its registers.
template <class Register, int Count>
struct Derived {
  template <class From, class Derive>
  GEMMARY_DEVICE Derived(const From* fragment, Derive derive) {
#pragma unroll
    for (int i = 0; i < Count; ++i) registers[i] = bit_cast<Register>(derive(fragment[i]));
  }
  GEMMARY_DEVICE operator const Register*() const { return registers; }

  Register registers[Count];
};

template <class Inner>
using DerivedA = Derived<typename Inner::Operand, Inner::kA>;
template <class Inner>
using DerivedB = Derived<typename Inner::Operand, Inner::kB>;

// `math: tf32`: rounds f32 operands, which the instruction would truncate.
template <class Inner>
struct Tf32 : Inner {
  static GEMMARY_DEVICE void add(typename Inner::Sums& sums, const u32* a, const u32* b,
                                 Conjugation = {}) {
    const auto rounded = [](u32 bits) { return arch::round_to_tf32(bits); };
    Inner::add(sums, DerivedA<Inner>(a, rounded), DerivedB<Inner>(b, rounded));
  }
};

// `math: split` by mma.sync: a value is the sum of two tf32s, which have f32's range. The sums are
// kept at half their size, because a high tf32 that was rounded up could make them overflow.
template <class Inner>
struct SplitTf32 : Inner {
  struct Sums {
    typename Inner::Sums large, small;
  };

  static GEMMARY_DEVICE void add(Sums& sums, const u32* a, const u32* b, Conjugation = {}) {
    const auto high = [](u32 bits) {
      // The largest numbers would round to infinity.
      return arch::abs(bit_cast<f32>(bits)) < 0x1p127f ? arch::round_to_tf32(bits) : cut(bits);
    };
    const auto low = [&](u32 bits) {
      return arch::round_to_tf32(bit_cast<u32>(bit_cast<f32>(bits) - bit_cast<f32>(high(bits))));
    };
    const DerivedA<Inner> half_a(a, [](u32 bits) { return bit_cast<f32>(bits) * 0.5f; });
    const DerivedA<Inner> high_a(half_a.registers, high);
    const DerivedB<Inner> high_b(b, high);
    // Tensor cores truncate, so the large terms are added up outside them.
    typename Inner::Sums terms = {};
    Inner::add(sums.small, DerivedA<Inner>(half_a.registers, low), high_b);
    Inner::add(terms, high_a, high_b);
    Inner::add(sums.small, high_a, DerivedB<Inner>(b, low));
#pragma unroll
    for (int i = 0; i < sizeof(terms) / sizeof(f32); ++i) sums.large[i] += terms[i];
  }

  static GEMMARY_DEVICE f32 at(const Sums& sums, int i, Conjugation = {}) {
    // An infinite operand makes the small terms NaN.
    const f32 half = sums.large[i] * 0 == 0 ? sums.large[i] + sums.small[i] : sums.large[i];
    // The pairs' own error can carry a product of f32's largest values just past the largest.
    const bool is_barely_over = arch::abs(half) >= 0x1p127f && arch::abs(half) <= 0x1.00000cp127f;
    return is_barely_over ? (half < 0 ? -0x1.fffffep127f : 0x1.fffffep127f) : 2 * half;
  }

 private:
  static GEMMARY_DEVICE u32 cut(u32 bits) {
    return bit_cast<f32>(bits) == bit_cast<f32>(bits) ? bits & ~0x1fffu : 0x7fffffff;
  }
};

// A complex product from four real ones.
template <class Inner>
struct FourProducts {
  struct Sums {
    typename Inner::Sums real, imag;
  };

  template <class T>
  static GEMMARY_DEVICE void add(Sums& sums, const Complex<T>* a, const Complex<T>* b,
                                 Conjugation conjugation) {
    const auto real = [](Complex<T> x) { return x.real; };
    const DerivedA<Inner> real_a(a, real), imag_a(a, [](Complex<T> x) { return x.imag; });
    const DerivedB<Inner> real_b(b, real),
        imag_b(b, [&](Complex<T> x) { return conjugation.imag_of_b(x); });
    Inner::add(sums.real, real_a, real_b);
    Inner::add(sums.imag, real_a, imag_b);
    Inner::add(sums.real, DerivedA<Inner>(a, [](Complex<T> x) { return -x.imag; }), imag_b);
    Inner::add(sums.imag, imag_a, real_b);
  }

  static GEMMARY_DEVICE auto at(const Sums& sums, int i, Conjugation conjugation) {
    return conjugation.product(Inner::at(sums.real, i), Inner::at(sums.imag, i));
  }
};

// The same on an instruction of 16 rows, with no shuffling of registers: a complex number, as it is
// loaded, is one column of the upper and lower 8 rows, which then sum the two parts of 8 rows of D.
template <class Inner>
struct StackedParts {
  using Sums = typename Inner::Sums[2];

  template <class T>
  static GEMMARY_DEVICE void add(Sums& sums, const Complex<T>* a, const Complex<T>* b,
                                 Conjugation conjugation) {
    using Operand = typename Inner::Operand;
#pragma unroll
    for (int turn = 0; turn < 4; ++turn) {
      Operand stacked[Inner::kA], parts[Inner::kB];
#pragma unroll
      for (int i = 0; i < Inner::kB; ++i) {
        const int k = (turn / 2 * Inner::kB + i) / 2, is_imag = (turn / 2 * Inner::kB + i) % 2;
        const Complex<T> x = a[2 * k + turn % 2];
        const Complex<T> column = is_imag ? conjugation.turned(x) : x;
        stacked[2 * i] = bit_cast<Operand>(column.real);
        stacked[2 * i + 1] = bit_cast<Operand>(column.imag);
        parts[i] = bit_cast<Operand>(is_imag ? b[k].imag : b[k].real);
      }
      Inner::add(sums[turn % 2], stacked, parts);
    }
  }

  static GEMMARY_DEVICE auto at(const Sums& sums, int i, Conjugation conjugation) {
    return conjugation.product(Inner::at(sums[i / 2], i % 2), Inner::at(sums[i / 2], 2 + i % 2));
  }
};

// Four real products kept apart, for SIMT, which then runs as a real product with two lines for
// each row and column. With the parts summed together, a third of its instructions would wait on
// one register bank.
template <class Inner>
struct SeparateProducts {
  using Sums = typename Inner::Sums[2][2];

  template <class T>
  static GEMMARY_DEVICE void add(Sums& sums, const Complex<T>* a, const Complex<T>* b,
                                 int part_of_a, int part_of_b) {
    const auto of_a = bit_cast<typename Inner::Operand>(part_of_a ? a->imag : a->real);
    const auto of_b = bit_cast<typename Inner::Operand>(part_of_b ? b->imag : b->real);
    Inner::add(sums[part_of_a][part_of_b], &of_a, &of_b);
  }

  static GEMMARY_DEVICE auto at(const Sums& sums, int i, Conjugation conjugation) {
    using Sum = Complex<decltype(Inner::at(sums[0][0], i))>;
    return conjugation.combined(Sum{Inner::at(sums[0][0], i), Inner::at(sums[0][1], i)},
                                Sum{Inner::at(sums[1][0], i), Inner::at(sums[1][1], i)});
  }
};

// `math: 3m`: a complex product from three real ones.
template <class Inner>
struct ThreeProducts {
  struct Sums {
    typename Inner::Sums reals, imags, totals;
  };

  template <class T>
  static GEMMARY_DEVICE void add(Sums& sums, const Complex<T>* a, const Complex<T>* b,
                                 Conjugation conjugation) {
    const auto real = [](Complex<T> x) { return x.real; };
    const auto imag_of_b = [&](Complex<T> x) { return conjugation.imag_of_b(x); };
    Inner::add(sums.reals, DerivedA<Inner>(a, real), DerivedB<Inner>(b, real));
    Inner::add(sums.imags, DerivedA<Inner>(a, [](Complex<T> x) { return x.imag; }),
               DerivedB<Inner>(b, imag_of_b));
    Inner::add(sums.totals, DerivedA<Inner>(a, [](Complex<T> x) { return x.real + x.imag; }),
               DerivedB<Inner>(b, [&](Complex<T> x) { return x.real + imag_of_b(x); }));
  }

  static GEMMARY_DEVICE auto at(const Sums& sums, int i, Conjugation conjugation) {
    const auto reals = Inner::at(sums.reals, i), imags = Inner::at(sums.imags, i);
    return conjugation.product(reals - imags, Inner::at(sums.totals, i) - reals - imags);
  }
};

// A c32 product from two f16 ones, which take a register's two parts for two values of K.
template <class Inner>
struct PackedParts {
  using Sums = typename FourProducts<Inner>::Sums;

  static GEMMARY_DEVICE void add(Sums& sums, const u32* a, const u32* b, Conjugation conjugation) {
    const DerivedB<Inner> signed_b(b, [&](u32 x) { return x ^ conjugation.flips_b << 31; });
    Inner::add(sums.real, DerivedA<Inner>(a, [](u32 x) { return x ^ 1u << 31; }), signed_b);
    Inner::add(sums.imag, DerivedA<Inner>(a, [](u32 x) { return x << 16 | x >> 16; }), signed_b);
  }

  static GEMMARY_DEVICE auto at(const Sums& sums, int i, Conjugation conjugation) {
    return FourProducts<Inner>::at(sums, i, conjugation);
  }
};

}  // namespace gemmary
