// The emulator's twin of arch/mma.cuh.
#pragma once

#include "arch/memory.cuh"
#include "arch/numeric.cuh"

namespace gemmary::arch {

// A double holds a product of floats exactly, and is far faster than a library's fmaf.
inline f32 multiply_add(f32 a, f32 b, f32 sum) { return f32(f64(a) * b + sum); }
inline f64 multiply_add(f64 a, f64 b, f64 sum) { return __builtin_fma(a, b, sum); }

inline f16 multiply_add(f16 a, f16 b, f16 sum) {
  return narrow<f16>(multiply_add(widen(a), widen(b), widen(sum)));
}

template <class A, class B>
s32 dot_add(u32 a, u32 b, s32 sum) {
  for (int shift = 0; shift < 32; shift += 8) sum += A(a >> shift) * B(b >> shift);
  return sum;
}

inline u32 round_to_tf32(u32 bits) {
  const bool is_nan = (bits & 0x7fffffff) > 0x7f800000;
  return (is_nan ? 0x7fffffff : bits + 0xfff + (bits >> 13 & 1)) & ~0x1fffu;
}

template <Format Sum, Format A, Format B, int M, int K>
struct Mma {
  static void issue(void* sums, const void* a, const void* b) {
    machine::mma({Sum, A, B, M, K, sums, a, b});
  }
};

// Fragments are opaque, so the twin lays them out as two m16n8k16 instructions would.
template <Format Sum, bool KMajorA, bool KMajorB>
struct Wmma {
  static void load_a(u32* words, Shared from, int pitch) { load<KMajorA>(words, from, pitch); }

  static void load_b(u32* words, Shared from, int pitch) {
    load<KMajorB>(words, from, pitch);
    const u32 second = words[1];
    words[1] = words[2];
    words[2] = second;
  }

  static void issue(void* sums, const u32* a, const u32* b) {
    for (int half = 0; half < 2; ++half) {
      void* four = static_cast<u8*>(sums) + half * 4 * kSumBytes;
      Mma<Sum, Format::f16, Format::f16, 16, 16>::issue(four, a, b + 2 * half);
    }
  }

  static void store(Shared to, int pitch, const void* sums) {
    machine::meet_warp("wmma.store");
    const int lane = machine::thread_index() % 32;
    for (int pair = 0; pair < 4; ++pair) {
      const int element = (lane / 4 + pair % 2 * 8) * pitch + pair / 2 * 8 + lane % 4 * 2;
      store_shared(
          to + element * kSumBytes,
          copy_from<Unsigned<2 * kSumBytes>>(static_cast<const u8*>(sums) + 2 * pair * kSumBytes));
    }
  }

 private:
  static constexpr int kSumBytes = Sum == Format::f16 ? 2 : 4;

  template <bool KMajor>
  static void load(u32* words, Shared from, int pitch) {
    machine::require_alignment(from.offset, 32);
    const int lane = machine::thread_index() % 32;
    const int position = lane / 8 % 2 * 8, k = lane / 16 * 8;
    const int element =
        KMajor ? (position + lane % 8) * pitch + k : (k + lane % 8) * pitch + position;
    machine::load_matrices(words, from.offset + 2 * element, !KMajor);
  }
};

}  // namespace gemmary::arch
