// Sums A's rows, or B's columns, along K while their stages are in shared memory. In the product
// that gives a weight's gradient, those sums are the gradient of its bias.
#pragma once

#include "arch/memory.cuh"
#include "arch/thread.cuh"
#include "layout/convert.cuh"
#include "scheduler/tiling.cuh"

namespace gemmary {

template <class Config>
struct NoKReduction {
  GEMMARY_DEVICE NoKReduction(const typename Config::Params&, const Work&, int /*warp*/) {}
  template <class Stage>
  GEMMARY_DEVICE void add(Shared /*stage*/, int /*k_tile*/) {}
  GEMMARY_DEVICE void store(const typename Config::Params&, const Work&) {}
};

// The tiles that load the same lines take turns along K, so that none is slower than the rest. Each
// leaves partials of its own for kernel/fold.cuh.
template <class Config, bool OfA>
class KReduction {
  using Params = typename Config::Params;
  using Operand = Either<OfA, typename Config::A, typename Config::B>;
  using Sum = typename Config::Sum;
  static_assert(!Operand::kKMajor, "a vector must hold several lines");
  static constexpr int kVector = 16 / kBytes<typename Operand::SharedElement>;
  using Values = Vector<typename Operand::SharedElement, kVector>;
  static constexpr int kLines = OfA ? Config::Tile::kM : Config::Tile::kN;
  // Neighbouring lanes lie along K, where the swizzle spreads them over the banks.
  static constexpr int kLanesAlongK = 8;
  static constexpr int kLinesPerRound = 32 * Config::kWarpsPerTile / kLanesAlongK * kVector;
  static constexpr int kRounds = (kLines + kLinesPerRound - 1) / kLinesPerRound;

 public:
  GEMMARY_DEVICE KReduction(const Params& params, const Work& work, int warp)
      : first_line_((32 * warp + lane()) / kLanesAlongK * kVector),
        sharers_(sharers(params)),
        next_turn_(work.k_begin + place_among_sharers(work)) {}

  template <class Stage>
  GEMMARY_DEVICE void add(Shared stage, int k_tile) {
    if (k_tile != next_turn_) return;
    next_turn_ += sharers_;
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      const int line = first_line_ + round * kLinesPerRound;
      if (line >= kLines) break;
#pragma unroll 2
      for (int k = lane() % kLanesAlongK; k < Config::Tile::kK; k += kLanesAlongK) {
        const auto values =
            arch::load_shared<Values>(stage + Stage::template offset<OfA>({line, k}));
#pragma unroll
        for (int i = 0; i < kVector; ++i) sums_[round][i] += convert<Sum>(values[i]);
      }
    }
    // One lane may release the stage for all of them.
    arch::sync_warp();
  }

  GEMMARY_DEVICE void store(const Params& params, const Work& work) {
    const int origin = OfA ? work.origin.row : work.origin.column;
    const int end = min(origin + kLines, OfA ? work.end.row : work.end.column);
    const int slot = work.slice * sharers_ + place_among_sharers(work);
#pragma unroll
    for (int i = 0; i < kRounds * kVector; ++i) {
      Sum sum = sums_[i / kVector][i % kVector];
#pragma unroll
      for (int bit = 1; bit < kLanesAlongK; bit *= 2) sum += arch::shuffle(sum, lane() ^ bit);
      const int line = origin + first_line_ + i / kVector * kLinesPerRound + i % kVector;
      if (lane() % kLanesAlongK == i % kVector && line < end)
        arch::store_global(params.k_sums.address(work.batch, {slot, line}), sum);
    }
  }

 private:
  static GEMMARY_DEVICE int lane() { return arch::thread_index() % 32; }

  static GEMMARY_DEVICE int sharers(const Params& params) {
    return OfA ? params.slots_across : params.slots_down;
  }

  static GEMMARY_DEVICE int place_among_sharers(const Work& work) {
    return OfA ? work.slot.column : work.slot.row;
  }

  int first_line_, sharers_, next_turn_;
  Sum sums_[kRounds][kVector] = {};
};

}  // namespace gemmary
