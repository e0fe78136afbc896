// Rewrites an f32 or c64 operand of any strides in the form of layout/decomposed.cuh.
#pragma once

#include "arch/memory.cuh"
#include "layout/decomposed.cuh"
#include "scheduler/tiling.cuh"

namespace gemmary {

// Eight lanes share one run of four lines: four real rows, or the parts of two complex ones. They
// deal out its K so that their loads are neighbours. That reorders the run, but alike in A and B.
template <class Config>
class Decompose {
  using Params = typename Config::Params;
  using Element = typename Config::Element;
  static constexpr int kVector = 16 / kBytes<Element>, kParts = 4 / kVector;
  using Values = f32[4][8];

 public:
  static GEMMARY_DEVICE void run(const Params& params) {
    const int tile = Config::kThreads / 32 * arch::block_index() + arch::thread_index() / 32;
    const int lane = arch::thread_index() % 32;
    const Batch batch = params.tiling.batch_of(tile);
    const MatrixCoord place = params.tiling.position_of(tile);
    const int row = (4 * place.row + lane / 8) * kVector, k = place.column * decomposed::kRun;
    arch::await_previous_kernel();
    if (tile >= params.tiling.tile_count()) return;

    Values values;
    fetch(params, batch, {row, k + lane % 8 * kVector}, values);
    Vector<f32, 4> scales;
#pragma unroll
    for (int line = 0; line < 4; ++line) {
      scales.set(line, common_scale(values[line]));
      if (row + line / kParts >= params.problem.m) continue;
      Vector<u32, 4> highs, lows;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        decomposed::encode(values[line][2 * i], values[line][2 * i + 1], scales[line],
                           highs.words[i], lows.words[i]);
      }
      f32* to = params.copy.address(batch, {row * kParts + line, k + lane % 8 * 4});
      arch::store_global(to, highs);
      arch::store_global(to + decomposed::kRun / 2, lows);
    }
    if (lane % 8 == 0 && row < params.problem.m) {
      arch::store_global(params.scales.address(batch, {place.column, row * kParts}), scales);
    }
  }

 private:
  static GEMMARY_DEVICE constexpr int k_of(int i) {
    return i / kVector * 8 * kVector + i % kVector;
  }

  static GEMMARY_DEVICE void fetch(const Params& params, Batch batch, MatrixCoord first,
                                   Values& values) {
    const auto& original = params.original;
    const Element* start = original.address(batch, first);
    const auto address = [&](int row, int i) { return start + original.offset({row, k_of(i)}); };
    const auto keep = [&](int row, int i, Element value) {
      if constexpr (kParts == 1) {
        values[row][i] = value;
      } else {
        values[2 * row][i] = value.real;
        values[2 * row + 1][i] = value.imag;
      }
    };
    const MatrixCoord room = params.problem.mn() - first;
    const bool is_inside = MatrixCoord{kVector - 1, k_of(7)} < room;
    if (is_inside && original.row_alignment == 16) {
#pragma unroll
      for (int j = 0; j < 8 * kVector; j += kVector) {
        const auto along_k = arch::load_global<Vector<Element, kVector>>(address(j / 8, j % 8));
#pragma unroll
        for (int i = 0; i < kVector; ++i) keep(j / 8, j % 8 + i, along_k[i]);
      }
    } else if (is_inside && params.transposed.row_alignment == 16) {
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const auto across_k = arch::load_global<Vector<Element, kVector>>(address(0, i));
#pragma unroll
        for (int row = 0; row < kVector; ++row) keep(row, i, across_k[row]);
      }
    } else {
#pragma unroll
      for (int j = 0; j < 8 * kVector; ++j) {
        const bool exists = MatrixCoord{j / 8, k_of(j % 8)} < room;
        keep(j / 8, j % 8, exists ? arch::load_global<Element>(address(j / 8, j % 8)) : Element{});
      }
    }
  }

  // The scale of the run that eight lanes hold between them.
  // Magnitudes order as their bits do, with NaN on top. Less one, zero wraps round to the top too.
  static GEMMARY_DEVICE f32 common_scale(const f32 (&values)[8]) {
    u32 largest = 0, below_smallest = ~0u;
#pragma unroll
    for (const f32 value : values) {
      const u32 magnitude = bit_cast<u32>(value) & 0x7fffffff;
      largest = max(largest, magnitude);
      below_smallest = min(below_smallest, magnitude - 1);
    }
#pragma unroll
    for (int bit = 1; bit < 8; bit *= 2) {
      const int other = arch::thread_index() % 32 ^ bit;
      largest = max(largest, arch::shuffle(largest, other));
      below_smallest = min(below_smallest, arch::shuffle(below_smallest, other));
    }
    return decomposed::scale_for(largest, below_smallest + 1);
  }
};

}  // namespace gemmary
