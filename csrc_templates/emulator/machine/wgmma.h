// wgmma. It reads its operands and writes its registers only when it is waited for. Each warp
// does its own 16 rows, since the hardware does not hold a warpgroup's warps together either.
#pragma once

#include "emulator/machine/memory.h"
#include "emulator/machine/mma.h"

namespace gemmary::machine {

using WgmmaOperand = float[32][256];

// An instruction takes 32 bytes of K.
inline int wgmma_depth(Format format) { return 256 / bits_of(format); }

// Decodes positions first to first + count along M or N, as values[k][position - first].
inline void decode_operand(WgmmaOperand& values, uint64_t descriptor, Format format, bool k_major,
                           int first, int count) {
  const Offset start = (descriptor & 0x3fff) * 16;
  const unsigned leading = (descriptor >> 16 & 0x3fff) * 16;
  const unsigned stride = (descriptor >> 32 & 0x3fff) * 16;
  if (descriptor >> 62 == 0) fault("the emulator has no twin of an unswizzled wgmma operand");
  const unsigned span = 256 >> (descriptor >> 62);
  const int size = bits_of(format) / 8, depth = wgmma_depth(format);
  if (!k_major && size != 2) fault("only 16-bit operands of wgmma may lie across K");
  const float* table = size == 2 ? value_table(format) : nullptr;
  // Rows are contiguous: positions in a K-major operand, and otherwise values of k.
  for (int row = 0; row < (k_major ? count : depth); ++row) {
    for (int column = 0; column < (k_major ? depth : count); column += 16 / size) {
      const unsigned line = row + (k_major ? first : 0);
      const unsigned byte = size * (column + (k_major ? 0 : first));
      const Offset offset =
          start + line / 8 * stride + line % 8 * span + byte / span * leading + byte % span;
      uint16_t units[8];
      memcpy(units, read_chunk_async(*running->block, swizzled(offset, span)), 16);
      for (int i = 0; i < 16 / size; ++i) {
        (k_major ? values[column + i][row] : values[row][column + i]) =
            table ? table[units[i]] : element_in(format, units, i);
      }
    }
  }
}

// The same for a warp's 16 rows of an A that is in registers.
inline void decode_registers(WgmmaOperand& values, const WarpWgmma& pending) {
  const int packed = 32 / bits_of(pending.instruction.a);
  for (int lane = 0; lane < 32; ++lane) {
    for (int i = 0; i < 4 * packed; ++i) {
      const int word = i / packed;
      values[(word / 2 * 4 + lane % 4) * packed + i % packed][lane / 4 + word % 2 * 8] =
          element_in(pending.instruction.a, pending.a_registers[lane], i);
    }
  }
}

// fp8 sums are cut to 14 bits.
inline void drop_low_bits(void* registers, int i) {
  static_cast<unsigned*>(registers)[i] &= ~0x3ffu;
}

inline void execute_wgmma(const WarpWgmma& pending) {
  const Wgmma& op = pending.instruction;
  const int depth = wgmma_depth(op.a);
  const bool is_fp8 = op.a == Format::e4m3 || op.a == Format::e5m2;
  static WgmmaOperand a, b;
  if (op.a_registers) {
    decode_registers(a, pending);
  } else {
    decode_operand(a, op.descriptor_a, op.a, op.k_major_a, running->index / 32 % 4 * 16, 16);
  }
  decode_operand(b, op.descriptor_b, op.b, op.k_major_b, 0, op.n);
  for (int row = 0; row < 16; ++row) {
    for (int block = 0; block < op.n / 8; ++block) {
      float terms[8] = {};
      for (int k = 0; k < depth; ++k) {
        for (int i = 0; i < 8; ++i) terms[i] += a[k][row] * b[k][8 * block + i];
      }
      for (int i = 0; i < 8; ++i) {
        void* registers = pending.registers[row % 8 * 4 + i / 2];
        const int index = 4 * block + row / 8 * 2 + i % 2;
        add_to_sum(op.accumulator, registers, index, terms[i], op.accumulate);
        if (is_fp8) drop_low_bits(registers, index);
      }
    }
  }
}

void wgmma_fence() {
  meet_warp("wgmma_fence", [](void* const*) { running_warp().fenced = true; });
}

void wgmma_issue(Wgmma instruction) {
  const auto enqueue = [](void* const* lanes) {
    if (!running_warp().fenced) fault("a wgmma was issued with no wgmma_fence before it");
    WarpWgmma pending{*static_cast<Wgmma*>(lanes[0]), {}};
    for (int i = 0; i < 32; ++i) {
      const Wgmma& lane = *static_cast<Wgmma*>(lanes[i]);
      if (lane.descriptor_a != pending.instruction.descriptor_a ||
          lane.descriptor_b != pending.instruction.descriptor_b) {
        fault("the lanes of its warp gave one wgmma different descriptors");
      }
      pending.registers[i] = lane.registers;
      pending.a_registers[i] = lane.a_registers;
    }
    running_warp().wgmmas.add(pending);
  };
  meet_warp("wgmma", enqueue, &instruction);
}

void wgmma_commit() {
  meet_warp("wgmma_commit", [](void* const*) { running_warp().wgmmas.commit(); });
}

void wgmma_wait(int pending) {
  const auto finish = [](void* const* lanes) {
    Warp& warp = running_warp();
    warp.wgmmas.finish_all_but(*static_cast<int*>(lanes[0]), execute_wgmma);
    warp.fenced &= warp.wgmmas.unfinished();
  };
  meet_warp("wgmma_wait", finish, &pending);
}

}  // namespace gemmary::machine
