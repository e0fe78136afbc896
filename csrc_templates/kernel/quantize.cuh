// Rounds a matrix to codes, with a scale and perhaps a zero point for each block.
#pragma once

#include "arch/thread.cuh"
#include "encoding/blocks.cuh"
#include "encoding/rounding.cuh"
#include "scheduler/tiling.cuh"

namespace gemmary {

// The matrix has its lines as rows, so `problem.n` is K. A tile here is one of its blocks, which a
// team of threads reads twice: for its range, and to round it. Each takes 16 of K at a time.
template <class Config>
class Quantize {
  using Params = typename Config::Params;
  using Element = typename Config::Element;
  using Scale = typename Config::Scale;
  using Rounding = typename Config::Rounding;
  static constexpr int kTeam = Config::kTeam, kRun = 16;
  using Values = f32[kRun];

  struct Range {
    f32 low, high;

    GEMMARY_DEVICE void take(Range other) {
      low = arch::min_or_nan(low, other.low);
      high = arch::max_or_nan(high, other.high);
    }
  };

 public:
  static GEMMARY_DEVICE void run(const Params& params) {
    const int tile =
        arch::block_index() * (Config::kThreads / kTeam) + arch::thread_index() / kTeam;
    const bool exists = tile < params.tiling.tile_count();
    const Batch batch = params.tiling.batch_of(tile);
    const MatrixCoord block = params.tiling.position_of(tile);
    arch::await_previous_kernel();

    Range range{0, 0};
    const auto widen = [&](MatrixCoord, const Values& values) {
#pragma unroll
      for (const f32 value : values) range.take({value, value});
    };
    if (exists) for_each_run(params, batch, block, widen);
    range = of_team(range);
    if (!exists) return;

    const Scale stored = scale_for(range);
    const f32 scale = convert<f32>(stored);
    // Neither a block of zeros nor one that is not finite has anything to round.
    const auto ratio = [&](f32 value) { return scale > 0 ? value / scale : 0; };
    f32 zero_point = 0;
    if constexpr (Config::kHasZeroPoints)
      zero_point = min(arch::round(-ratio(range.low)), Rounding::kSpan) + Rounding::kLowest;
    if (arch::thread_index() % kTeam == 0) {
      const MatrixCoord at{block.column, block.row};
      arch::store_global(params.scales.address(batch, at), stored);
      if constexpr (Config::kHasZeroPoints)
        arch::store_global(params.zero_points.address(batch, at), u8(s32(zero_point)));
    }
    for_each_run(params, batch, block, [&](MatrixCoord at, const Values& values) {
      u8 codes[kRun];
#pragma unroll
      for (int i = 0; i < kRun; ++i) codes[i] = Rounding::code(ratio(values[i]), zero_point);
      store(params, batch, at, codes);
    });
  }

 private:
  // Calls visit(place, values) for this thread's share of the block. Past the edge they are zeros.
  template <class Visit>
  static GEMMARY_DEVICE void for_each_run(const Params& params, Batch batch, MatrixCoord block,
                                          Visit visit) {
    const MatrixCoord origin{int(block.row * Config::kLines), int(block.column * Config::kDepth)};
    const int lines = min(Config::kLines, u32(params.problem.m - origin.row));
    const int runs = (min(Config::kDepth, u32(params.problem.n - origin.column)) + kRun - 1) / kRun;
    const int across = max(1, min(runs, +kTeam)), member = arch::thread_index() % kTeam;
    const int down = kTeam / across;
#pragma unroll 1
    for (int line = member / across; line < lines && member < down * across; line += down) {
#pragma unroll 1
      for (int run = member % across; run < runs; run += across) {
        const MatrixCoord at = origin + MatrixCoord{line, run * kRun};
        Values values;
        load(params, batch, at, values);
        visit(at, values);
      }
    }
  }

  static GEMMARY_DEVICE void load(const Params& params, Batch batch, MatrixCoord at,
                                  Values& values) {
    constexpr int kVector = 16 / kBytes<Element>;
    const Element* first = params.values.address(batch, at);
    const int count = params.problem.n - at.column;
    if (count >= kRun && params.values.row_alignment == 16) {
#pragma unroll
      for (int i = 0; i < kRun; i += kVector) {
        const auto loaded = arch::load_global<Vector<Element, kVector>>(first + i);
#pragma unroll
        for (int j = 0; j < kVector; ++j) values[i + j] = convert<f32>(loaded[j]);
      }
    } else {
#pragma unroll
      for (int i = 0; i < kRun; ++i) {
        const Element* place = first + i * params.values.column_stride;
        values[i] = i < count ? convert<f32>(arch::load_global<Element>(place)) : 0;
      }
    }
  }

  // The codes' lines are padded to whole runs. encoding/codes.cuh has the order of four-bit ones.
  static GEMMARY_DEVICE void store(const Params& params, Batch batch, MatrixCoord at,
                                   const u8 (&codes)[kRun]) {
    if constexpr (Rounding::kBits == 8) {
      arch::store_global(params.codes.address(batch, at), pack<u8, kRun>(codes));
    } else {
      u8* first = params.codes.address(batch, {at.row, at.column / 32 * 16 + at.column / kRun % 2});
#pragma unroll
      for (int k = 0; k < 8; ++k)
        arch::store_global(first + 2 * k, u8(codes[k] | codes[k + 8] << 4));
    }
  }

  static GEMMARY_DEVICE Range of_team(Range range) {
    const int lane = arch::thread_index() % 32;
    const auto among = [&](int lanes) {
#pragma unroll
      for (int bit = 1; bit < lanes; bit *= 2)
        range.take({arch::shuffle(range.low, lane ^ bit), arch::shuffle(range.high, lane ^ bit)});
    };
    among(min(+kTeam, 32));
    if constexpr (kTeam > 32) {
      static_assert(kTeam == Config::kThreads);
      if (lane == 0) arch::store_shared(Shared{u32(arch::thread_index() / 32 * 8)}, range);
      arch::sync_block();
      range = arch::load_shared<Range>(Shared{u32(lane % (kTeam / 32) * 8)});
      among(kTeam / 32);
    }
    return range;
  }

  // The least that keeps the range within the codes'. It is NaN if the range is not finite.
  static GEMMARY_DEVICE Scale scale_for(Range range) {
    const f32 largest = arch::max_or_nan(range.high, -range.low);
    f32 wanted = largest / Rounding::kHighest;
    if constexpr (Config::kHasZeroPoints)
      wanted = range.high / Rounding::kSpan - range.low / Rounding::kSpan;
    const Scale nearest = convert<Scale>(wanted + 0 * largest);
    // A subnormal f32 may have lost most of what the division gave.
    const bool is_short = convert<f32>(nearest) < wanted || (largest > 0 && wanted < 0x1p-126f);
    using Bits = Unsigned<sizeof(Scale)>;
    return bit_cast<Scale>(Bits(bit_cast<Bits>(nearest) + is_short));
  }
};

}  // namespace gemmary
