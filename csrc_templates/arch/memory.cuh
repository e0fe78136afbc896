// Ordinary loads and stores. An access must be aligned to its size.
#pragma once

#include "layout/shared.cuh"

namespace gemmary::arch {

// Swizzled tiles need 1024-byte alignment.
extern __shared__ __align__(1024) u8 arena[];

GEMMARY_DEVICE u32 address_of(Shared place) {
  return u32(__cvta_generic_to_shared(arena)) + place.offset;
}

// The same place in another block of the cluster.
GEMMARY_DEVICE u32 address_of(Shared place, int rank) {
  u32 address;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(address_of(place)), "r"(rank));
  return address;
}

// The built-in type that moves a T in one instruction.
template <class T>
using Carrier = Either<sizeof(T) == 16, uint4, Either<sizeof(T) == 8, uint2, Unsigned<sizeof(T)>>>;

template <class T>
GEMMARY_DEVICE T load_shared(Shared place) {
  const Carrier<T> bits = *reinterpret_cast<const Carrier<T>*>(arena + place.offset);
  return bit_cast<T>(bits);
}

// Loads from the shared memory of another block of the cluster.
template <class T>
GEMMARY_DEVICE T load_shared_at(Shared place, int rank) {
  static_assert(sizeof(T) == 16 || sizeof(T) == 8);
  Carrier<T> bits;
  if constexpr (sizeof(T) == 16) {
    asm volatile("ld.shared::cluster.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(bits.x), "=r"(bits.y), "=r"(bits.z), "=r"(bits.w)
                 : "r"(address_of(Shared{0}, rank) + place.offset)
                 : "memory");
  } else {
    asm volatile("ld.shared::cluster.v2.u32 {%0, %1}, [%2];"
                 : "=r"(bits.x), "=r"(bits.y)
                 : "r"(address_of(Shared{0}, rank) + place.offset)
                 : "memory");
  }
  return bit_cast<T>(bits);
}

template <class T>
GEMMARY_DEVICE void store_shared(Shared place, T value) {
  *reinterpret_cast<Carrier<T>*>(arena + place.offset) = bit_cast<Carrier<T>>(value);
}

template <class T>
GEMMARY_DEVICE T load_global(const void* address) {
  __builtin_assume(__isGlobal(address));
  const Carrier<T> bits = *static_cast<const Carrier<T>*>(address);
  return bit_cast<T>(bits);
}

// Says that an element of an operand should lie from `low` to `high`. Only the emulator can object.
GEMMARY_DEVICE void expect_within(const char* /*name*/, int /*place*/, s64 /*value*/, s64 /*low*/,
                                  s64 /*high*/) {}

GEMMARY_DEVICE void prefetch_line(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

GEMMARY_DEVICE void prefetch_line_to_l1(const void* address) {
  asm volatile("prefetch.global.L1 [%0];" ::"l"(address));
}

template <class T>
GEMMARY_DEVICE void store_global(void* address, T value) {
  __builtin_assume(__isGlobal(address));
  *static_cast<Carrier<T>*>(address) = bit_cast<Carrier<T>>(value);
}

}  // namespace gemmary::arch
