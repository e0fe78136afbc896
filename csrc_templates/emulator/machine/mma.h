// mma.sync, from the fragment layouts of the PTX ISA.
#pragma once

#include "emulator/machine/floats.h"
#include "emulator/machine/threads.h"

namespace gemmary::machine {

inline int bits_of(Format format) {
  switch (format) {
    case Format::f64:
      return 64;
    case Format::tf32:
      return 32;
    case Format::f16:
    case Format::bf16:
      return 16;
    case Format::s4:
    case Format::u4:
      return 4;
    case Format::xor_popc:
    case Format::and_popc:
      return 1;
    default:
      return 8;
  }
}

// The index-th element of a lane's registers.
inline double element_in(Format format, const void* registers, int index) {
  if (format == Format::f64) return static_cast<const double*>(registers)[index];
  const int width = bits_of(format);
  unsigned word;
  memcpy(&word, static_cast<const char*>(registers) + index * width / 32 * 4, 4);
  const unsigned on_top = word << (32 - width - index * width % 32);
  switch (format) {
    case Format::tf32: {
      float value;
      word &= ~0x1fffu;
      memcpy(&value, &word, 4);
      return value;
    }
    case Format::s8:
    case Format::s4:
      return int(on_top) >> (32 - width);
    case Format::f16:
    case Format::bf16:
    case Format::e4m3:
    case Format::e5m2:
      return decode_float(format, on_top >> (32 - width));
    default:
      return on_top >> (32 - width);
  }
}

inline const Mma& mma_lane(void* const* lanes, int lane) { return *static_cast<Mma*>(lanes[lane]); }

// Lane 4g+q has, of each block of 8 rows, row g and the q-th register's worth of K.
inline void execute_mma(void* const* lanes) {
  const Mma& op = mma_lane(lanes, 0);
  const int packed = std::max(1, 32 / bits_of(op.a)), height = op.m / 8;
  static double a[16][256], b[8][256];
  for (int lane = 0; lane < 32; ++lane) {
    const Mma& mine = mma_lane(lanes, lane);
    for (int block = 0; block < op.k / (4 * packed); ++block) {
      for (int i = 0; i < packed; ++i) {
        const int k = (4 * block + lane % 4) * packed + i;
        b[lane / 4][k] = element_in(op.b, mine.b_registers, block * packed + i);
        for (int half = 0; half < height; ++half) {
          a[8 * half + lane / 4][k] =
              element_in(op.a, mine.a_registers, (block * height + half) * packed + i);
        }
      }
    }
  }
  for (int row = 0; row < op.m; ++row) {
    for (int column = 0; column < 8; ++column) {
      double term = 0;
      for (int k = 0; k < op.k; ++k) {
        term += op.a == Format::xor_popc ? a[row][k] != b[column][k] : a[row][k] * b[column][k];
      }
      add_to_sum(op.accumulator, mma_lane(lanes, row % 8 * 4 + column / 2).sums,
                 row / 8 * 2 + column % 2, term);
    }
  }
}

// Volta's m8n8k4: each pair of quads multiplies on its own, and a lane supplies all four of K.
inline void execute_quad_pairs(void* const* lanes) {
  for (int lane = 0; lane < 32; ++lane) {
    const Mma& mine = mma_lane(lanes, lane);
    const auto supplier = [&](int index) {
      return mma_lane(lanes, (lane & 12) + index % 4 + index / 4 * 16);
    };
    const bool in_halves = mine.accumulator == Format::f16;
    for (int i = 0; i < 8; ++i) {
      const int row = lane / 16 * 4 + (in_halves ? lane % 4 : (lane & 1) + (i & 2));
      const int column = in_halves ? i : (i & 5) + (lane & 2);
      double term = 0;
      for (int k = 0; k < 4; ++k) {
        term += element_in(mine.a, supplier(row).a_registers, k) *
                element_in(mine.b, supplier(column).b_registers, k);
      }
      add_to_sum(mine.accumulator, mine.sums, i, term);
    }
  }
}

void mma(Mma instruction) {
  const bool is_volta = instruction.m == 8 && instruction.a == Format::f16;
  meet_warp("mma", is_volta ? execute_quad_pairs : execute_mma, &instruction);
}

}  // namespace gemmary::machine
