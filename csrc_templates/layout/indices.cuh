// Integers that a call gives on the device, where the host cannot check them.
#pragma once

#include "arch/memory.cuh"
#include "layout/matrix.cuh"

namespace gemmary {

// An array of s32 or of s64. One that a call left out has no data.
struct Indices {
  const u8* data;
  s64 byte_stride;
  s32 element_size;
  s32 bound;  // how many rows they choose among

  GEMMARY_DEVICE s64 operator[](int place) const {
    const u8* address = data + place * byte_stride;
    return element_size == 8 ? arch::load_global<s64>(address) : arch::load_global<s32>(address);
  }

  // One of them as it is loaded. A thread waits for the load only when it looks at these.
  struct Words {
    s32 first, last;
  };

  GEMMARY_DEVICE Words fetch(int place) const {
    const u8* address = data + place * byte_stride;
    return {arch::load_global<s32>(address), arch::load_global<s32>(address + element_size - 4)};
  }

  // The row that one of them names, or -1 if there is no such row.
  GEMMARY_DEVICE int row_at(int place) const {
    const s64 index = (*this)[place];
    return u64(index) < u64(bound) ? int(index) : -1;
  }

  // The same where that is a mistake, which the emulator reports under the array's name. With no
  // array, each row names itself.
  GEMMARY_DEVICE int row_at(int place, const char* name) const {
    return data ? checked(name, place, (*this)[place]) : place;
  }

  GEMMARY_DEVICE int row_at(int place, const char* name, Words fetched) const {
    const s64 wide = s64(u64(u32(fetched.last)) << 32 | u32(fetched.first));
    return data ? checked(name, place, element_size == 8 ? wide : fetched.first) : place;
  }

  GEMMARY_DEVICE int checked(const char* name, int place, s64 index) const {
    arch::expect_within(name, place, index, 0, bound - 1);
    return u64(index) < u64(bound) ? int(index) : -1;
  }
};

// A D whose rows are stored where some indices say, if the call has any.
template <class T>
struct ScatteredMatrix : Matrix<T> {
  static constexpr bool kMayScatter = true;

  Indices scatter;

  // The row that holds one of the product's, or -1 if that is to be dropped.
  GEMMARY_DEVICE int stored_row(int row) const { return scatter.row_at(row, "scatter"); }
};

}  // namespace gemmary
