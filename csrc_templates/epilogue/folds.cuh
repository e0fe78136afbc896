// The rules of an epilogue's reductions. SumFold explains the members that each has.
#pragma once

#include "epilogue/functions.cuh"

namespace gemmary {

template <class T>
struct SumFold {
  using Term = T;
  // What some of the terms come to.
  using Partial = T;

  // A term that changes nothing.
  static GEMMARY_DEVICE Term padding() { return {}; }
  static GEMMARY_DEVICE Partial of_nothing() { return {}; }
  static GEMMARY_DEVICE Partial join(Partial a, Partial b) { return a + b; }

  // Adds terms that come after all those in `partial`. index_of(i) is the i-th one's place in D.
  template <int Count, class IndexOf>
  static GEMMARY_DEVICE void absorb(Partial& partial, const Term (&terms)[Count], IndexOf) {
#pragma unroll
    for (const Term& term : terms) partial += term;
  }

  static GEMMARY_DEVICE T result(Partial partial) { return partial; }
};

// The largest term or the smallest, unless one is NaN.
template <class T, bool IsMax>
struct ExtremeFold {
  using Term = T;
  using Partial = T;

  static GEMMARY_DEVICE Term padding() {
    if constexpr (kSame<T, s64>) {
      return bit_cast<s64>((u64(1) << 63) - !IsMax);
    } else {
      return bit_cast<f32>(IsMax ? 0xff800000 : 0x7f800000);
    }
  }
  static GEMMARY_DEVICE Partial of_nothing() { return padding(); }

  static GEMMARY_DEVICE Partial join(Partial a, Partial b) {
    if constexpr (kSame<T, f32>) {
      return IsMax ? arch::max_or_nan(a, b) : arch::min_or_nan(a, b);
    } else {
      return IsMax ? functions::max(a, b) : functions::min(a, b);
    }
  }

  // Joins them in pairs, so that few steps wait for one another.
  template <int Count>
  static GEMMARY_DEVICE T of(const Term* terms) {
    if constexpr (Count == 1) {
      return terms[0];
    } else {
      return join(of<Count / 2>(terms), of<Count - Count / 2>(terms + Count / 2));
    }
  }

  template <int Count, class IndexOf>
  static GEMMARY_DEVICE void absorb(Partial& partial, const Term (&terms)[Count], IndexOf) {
    partial = join(partial, of<Count>(terms));
  }

  static GEMMARY_DEVICE T result(Partial partial) { return partial; }
};

template <class T>
struct LogsumexpFold {
  using Term = T;
  using Largest = ExtremeFold<T, true>;
  // The sum is of exp(term - shift_for(top)).
  struct Partial {
    T top, sum;
  };

  static GEMMARY_DEVICE Term padding() { return Largest::padding(); }
  static GEMMARY_DEVICE Partial of_nothing() { return {padding(), 0}; }

  static GEMMARY_DEVICE Partial join(Partial a, Partial b) {
    const T top = Largest::join(a.top, b.top), shift = shift_for(top);
    return {top, a.sum * exp(a.top - shift) + b.sum * exp(b.top - shift)};
  }

  template <int Count, class IndexOf>
  static GEMMARY_DEVICE void absorb(Partial& partial, const Term (&terms)[Count], IndexOf) {
    const T top = Largest::join(partial.top, Largest::template of<Count>(terms));
    const T shift = shift_for(top);
    T sum = 0;
#pragma unroll
    for (const Term& term : terms) sum += exp(term - shift);
    partial = {top, partial.sum * exp(partial.top - shift) + sum};
  }

  static GEMMARY_DEVICE T result(Partial partial) {
    return shift_for(partial.top) + arch::log(partial.sum);
  }

 private:
  // Taking an infinity from itself would give NaN.
  static GEMMARY_DEVICE T shift_for(T top) { return arch::abs(top) == -padding() ? 0 : top; }

  // One fused multiply-add could both shift and scale, but a huge term would then not cancel.
  static GEMMARY_DEVICE T exp(T x) { return arch::fast_exp2(x * T(functions::kLog2E)); }
};

// The index of the first NaN, or else of the first term that is the largest or the smallest.
template <class T, bool IsMax>
struct IndexFold {
  using Term = T;
  using Extreme = ExtremeFold<T, IsMax>;
  struct Partial {
    T best;
    Unsigned<sizeof(T)> index;
  };
  // It loses every tie, and comes out as -1.
  static constexpr u32 kNoIndex = ~0u;

  static GEMMARY_DEVICE Term padding() { return Extreme::padding(); }
  static GEMMARY_DEVICE Partial of_nothing() { return {padding(), kNoIndex}; }

  static GEMMARY_DEVICE Partial join(Partial a, Partial b) {
    return beats(b.best, a.best) | !beats(a.best, b.best) & b.index < a.index ? b : a;
  }

  template <int Count, class IndexOf>
  static GEMMARY_DEVICE void absorb(Partial& partial, const Term (&terms)[Count],
                                    IndexOf index_of) {
    // Counted from the first of these terms, each index is a constant.
    const u32 first = index_of(0);
    u32 offset = min(u32(partial.index), first) - first;
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      if (replaces(terms[i], partial.best)) offset = index_of(i) - first;
    }
    partial.index = first + offset;
  }

  static GEMMARY_DEVICE s32 result(Partial partial) { return s32(partial.index); }

 private:
  static GEMMARY_DEVICE bool beats(T a, T b) { return !(IsMax ? a <= b : a >= b) & b == b; }

  // Makes `best` the better of the two, and says whether that changed it.
  static GEMMARY_DEVICE bool replaces(T term, T& best) {
    const T before = best;
    if constexpr (kSame<T, f32>) {
      // This takes one comparison fewer. Adding 0 turns -0 into the 0 with which it must tie.
      best = Extreme::join(best, term + 0.0f);
      return bit_cast<u32>(best) != bit_cast<u32>(before);
    } else {
      if (beats(term, before)) best = term;
      return beats(term, before);
    }
  }
};

template <class T>
using MaxFold = ExtremeFold<T, true>;
template <class T>
using MinFold = ExtremeFold<T, false>;
template <class T>
using ArgmaxFold = IndexFold<T, true>;
template <class T>
using ArgminFold = IndexFold<T, false>;

}  // namespace gemmary
