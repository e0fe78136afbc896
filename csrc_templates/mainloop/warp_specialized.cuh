// Hopper's mainloop: one thread fills a ring of stages by TMA, and warpgroups empty it by wgmma.
#pragma once

#include "arch/mbarrier.cuh"
#include "arch/thread.cuh"
#include "layout/accumulators.cuh"
#include "layout/convert.cuh"
#include "mainloop/box_operand.cuh"
#include "scheduler/tiling.cuh"

namespace gemmary {

template <class Config>
class WarpSpecialized {
  using Params = typename Config::Params;
  using Tile = typename Config::Tile;
  using GroupTile = typename Config::WarpTile;
  using Instruction = typename Config::Instruction;
  using Register = typename Instruction::Register;
  using Place = ClusterPlace<Config>;
  using A = BoxOperand<typename Config::A, Tile::kM, Tile::kK, Place::kColumns>;
  using B = BoxOperand<typename Config::B, Tile::kN, Tile::kK, Place::kRows, Config::kHalves>;

  static constexpr int kStages = Config::kStages;
  static constexpr int kStageBytes = Config::kStageBytes;
  static constexpr int kBands = GroupTile::kM / 64;
  static constexpr int kStepDepth = 32 / A::kElementBytes;
  static constexpr int kGroupRows = Tile::kM / GroupTile::kM;
  static_assert(A::kTileBytes + B::kTileBytes <= kStageBytes && kStageBytes % 1024 == 0);

 public:
  using Result =
      Accumulators<typename Config::Sum, kBands, 64, Axis<2, 1, 8>, Axis<GroupTile::kN / 4, 2, 8>>;
  static constexpr int kBarrierBytes = 16 * kStages;

  static GEMMARY_DEVICE void initialize_barriers() {
    for (int stage = 0; stage < kStages; ++stage) {
      arch::barrier_init(filled(stage), 1);
      arch::barrier_init(emptied(stage), Config::kWarpsPerTile * Place::kSize);
    }
  }

  // Memory would otherwise idle while the kernel before this one finishes.
  static GEMMARY_DEVICE void prefetch(const Params& params, const Work& work) {
    constexpr int kPrefetchBytes = 48 * 1024;
    const Sources sources(params, work);
#pragma unroll 1
    for (int k_tile = work.k_begin, bytes = 0; k_tile < work.k_end && bytes < kPrefetchBytes;
         ++k_tile, bytes += sources.bytes) {
      A::prefetch(sources.a, k_tile * Tile::kK);
      B::prefetch(sources.b, k_tile * Tile::kK);
    }
  }

  GEMMARY_DEVICE void produce(const Params& params, const Work& work) {
    const Sources sources(params, work);
#pragma unroll 1
    for (int k_tile = work.k_begin; k_tile < work.k_end; ++k_tile, advance()) {
      const Shared tiles{u32(stage_ * kStageBytes)};
      arch::barrier_wait(emptied(stage_), parity_ ^ 1);
      arch::barrier_arrive_expecting(filled(stage_), sources.bytes);
      A::load(tiles, sources.a, k_tile * Tile::kK, filled(stage_));
      B::load(tiles + A::kTileBytes, sources.b, k_tile * Tile::kK, filled(stage_));
    }
  }

  // A block must outlive its partners' last arrivals on its barriers.
  GEMMARY_DEVICE void drain() {
    if constexpr (Place::kSize > 1) {
#pragma unroll 1
      for (int i = 0; i < kStages; ++i, advance()) arch::barrier_wait(emptied(stage_), parity_ ^ 1);
    }
  }

  // `warp` counts among those that share the tile.
  static GEMMARY_DEVICE void place(int warp, Result& result) {
    result.warp_origin = corner_of(warp / 4) + MatrixCoord{warp % 4 * 16, 0};
    result.lane_origin = quad_origin(arch::thread_index() % 32);
  }

  // `on_issued` runs after the last wgmma starts.
  template <class OnIssued>
  GEMMARY_DEVICE void consume(const Work& work, int warp, Result& result, OnIssued on_issued) {
    const MatrixCoord corner = corner_of(warp / 4);
    const u64 a = A::describe(Shared{A::offset(corner.row, 0)});
    const u64 b = B::describe(Shared{A::kTileBytes + B::offset(corner.column, 0)});

    Register registers[kBands][Instruction::kRegisters] = {};
    int previous_stage = -1;
#pragma unroll 1
    for (int k_tile = work.k_begin; k_tile < work.k_end; ++k_tile, advance()) {
      arch::barrier_wait(filled(stage_), parity_);
      multiply(registers, a + stage_ * (kStageBytes / 16), b + stage_ * (kStageBytes / 16));
      arch::wgmma_wait<1>();
      release(previous_stage);
      previous_stage = stage_;
    }
    on_issued();
    arch::wgmma_wait<0>();
    release(previous_stage);

    pin(registers);
    result.fill([&](int band, int row, int column) {
      return sum_in(registers[band], column / 2 * 4 + 2 * row + column % 2);
    });
  }

  // Steps over the stages of a tile that another consumer takes.
  GEMMARY_DEVICE void skip(const Work& work) {
    const int ahead = stage_ + work.k_end - work.k_begin;
    stage_ = ahead % kStages;
    parity_ ^= ahead / kStages % 2;
  }

 private:
  using Registers = Register[kBands][Instruction::kRegisters];

  struct Sources {
    // The ranks in the cluster's first column, and in its first row.
    static constexpr int kColumnRanks = (1 << Place::kRows) - 1;
    static constexpr int kRowRanks = ((1 << Place::kSize) - 1) / kColumnRanks;

    GEMMARY_DEVICE Sources(const Params& params, const Work& work)
        : place(Place{arch::block_index() % Place::kSize}.position()),
          a{params.a_map, params.a.stored(work.batch), work.origin.row,
            place.column, u16(kRowRanks << place.row), params.tiling.reads_a_once != 0},
          b{params.b_map,
            params.b.stored(work.batch),
            work.origin.column,
            place.row,
            u16(kColumnRanks << place.column * Place::kRows),
            params.tiling.reads_b_once != 0,
            params.tiling.right_half},
          bytes(A::loaded_bytes(params.problem.m) + B::loaded_bytes(params.problem.n)) {}

    MatrixCoord place;
    typename A::Source a;
    typename B::Source b;
    int bytes;
  };

  static GEMMARY_DEVICE MatrixCoord corner_of(int group) {
    return MatrixCoord{group % kGroupRows, group / kGroupRows} * GroupTile::mn();
  }

  static GEMMARY_DEVICE Shared filled(int stage) {
    return Shared{Config::kBarrierOffset} + 8 * stage;
  }
  static GEMMARY_DEVICE Shared emptied(int stage) { return filled(kStages + stage); }

  GEMMARY_DEVICE void advance() {
    if (++stage_ == kStages) {
      stage_ = 0;
      parity_ ^= 1;
    }
  }

  // Descriptors count in units of 16 bytes.
  static GEMMARY_DEVICE void multiply(Registers& registers, u64 a, u64 b) {
    pin(registers);
    arch::wgmma_fence();
#pragma unroll
    for (int k = 0; k < Tile::kK; k += kStepDepth) {
#pragma unroll
      for (int band = 0; band < kBands; ++band) {
        Instruction::issue(registers[band], a + A::offset(64 * band, k) / 16,
                           b + B::offset(0, k) / 16, true);
      }
    }
    arch::wgmma_commit();
  }

  // Each warp tells every block of the cluster, since any of them may refill the stage.
  static GEMMARY_DEVICE void release(int stage) {
    const int lane = arch::thread_index() % 32;
    if (stage < 0 || lane >= Place::kSize) return;
    if constexpr (Place::kSize == 1) {
      arch::barrier_arrive(emptied(stage));
    } else {
      arch::barrier_arrive_at(emptied(stage), lane);
    }
  }

  static GEMMARY_DEVICE void pin(Registers& registers) {
#pragma unroll
    for (auto& band : registers) {
#pragma unroll
      for (Register& value : band) arch::pin(value);
    }
  }

  int stage_ = 0;
  int parity_ = 0;
};

}  // namespace gemmary
