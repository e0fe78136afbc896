// Adjacent elements that move in one memory access.
#pragma once

#include "layout/element.cuh"

namespace gemmary {

// Narrow elements share 32-bit words, or the compiler would give each a register of its own.
template <class T, int Count>
struct alignas(sizeof(T) * Count) Vector {
  static_assert(sizeof(T) * Count <= 16, "no access is wider than 16 bytes");
  using Word = Either<(kBytes<T> > 4), T, Unsigned<min(4, kBytes<T>* Count)>>;
  static constexpr int kPerWord = sizeof(Word) / sizeof(T);

  Word words[Count / kPerWord];

  GEMMARY_DEVICE T operator[](int i) const {
    if constexpr (kPerWord == 1) {
      return bit_cast<T>(words[i]);
    } else {
      return bit_cast<T>(Unsigned<sizeof(T)>(words[i / kPerWord] >> shift(i)));
    }
  }

  // Elements must be set in order: the first of each word clears it.
  GEMMARY_DEVICE void set(int i, T value) {
    if constexpr (kPerWord == 1) {
      words[i] = bit_cast<Word>(value);
    } else {
      const Word bits = Word(bit_cast<Unsigned<sizeof(T)>>(value)) << shift(i);
      words[i / kPerWord] = i % kPerWord == 0 ? bits : Word(words[i / kPerWord] | bits);
    }
  }

 private:
  static GEMMARY_DEVICE constexpr int shift(int i) { return i % kPerWord * 8 * kBytes<T>; }
};

}  // namespace gemmary
