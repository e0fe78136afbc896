// The emulator's twin of arch/memory.cuh.
#pragma once

#include "layout/shared.cuh"

namespace gemmary::arch {

using machine::expect_within;

template <class T>
T copy_from(const void* bytes) {
  T value;
  __builtin_memcpy(&value, bytes, sizeof(T));
  return value;
}

template <class T>
T load_shared(Shared place) {
  return copy_from<T>(machine::read_shared(place.offset, sizeof(T)));
}

template <class T>
T load_shared_at(Shared place, int rank) {
  return copy_from<T>(machine::read_shared(place.offset, sizeof(T), rank));
}

template <class T>
void store_shared(Shared place, T value) {
  __builtin_memcpy(machine::write_shared(place.offset, sizeof(T)), &value, sizeof(T));
}

template <class T>
T load_global(const void* address) {
  return copy_from<T>(machine::read_global(address, sizeof(T)));
}

inline void prefetch_line(const void* address) { machine::read_global(address, 1); }
inline void prefetch_line_to_l1(const void* address) { prefetch_line(address); }

template <class T>
void store_global(void* address, T value) {
  __builtin_memcpy(machine::write_global(address, sizeof(T)), &value, sizeof(T));
}

}  // namespace gemmary::arch
