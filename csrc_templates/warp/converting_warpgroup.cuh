// A warpgroup that converts B's codes in registers, and gives them to wgmma as its A.
#pragma once

#include "arch/wgmma.cuh"
#include "encoding/codes.cuh"
#include "warp/swapped_sums.cuh"

namespace gemmary {

// A stage goes in chunks. While wgmma has one, the next is converted and the one after is loaded.
template <class Config>
class ConvertingWarpgroup {
  using Instruction = typename Config::Instruction;
  using Place = SwappedPlace<Config>;
  using Stage = BoxStage<Config>;
  using Converter = gemmary::Converter<Config>;
  static constexpr int kDepth = Config::Tile::kK, kBands = Place::kBands;
  // Deeper chunks wait less often, and take more registers.
  static constexpr int kChunk = kDepth % 128 == 0 && kBands * Config::Tile::kM <= 128 ? 64 : 32;
  static constexpr int kChunks = kDepth / kChunk, kSteps = kChunk / 16;
  static constexpr int kLoads = 2 * kSteps / Converter::kPairsPerLoad;
  static constexpr int kRun =
      common_run<kDepth, typename Config::B::Scales, typename Config::B::ZeroPoints>();

  // One chunk of one of the thread's lines, as it is stored.
  struct Line {
    u32 bits[kLoads];
    typename Converter::Block blocks[kSteps];
  };
  using Chunk = Line[kBands][2];

 public:
  // ptxas would keep fragments that outlast a stage in separate registers for each width. So the
  // tensor cores work for another warpgroup while this one converts its first chunk.
  static constexpr bool kRunsAhead = false;
  static constexpr int kUnrolledStages = Config::Tile::kM <= 128 ? 2 : 1;

  static GEMMARY_DEVICE void begin(Place) {}

  GEMMARY_DEVICE ConvertingWarpgroup(const typename Config::Params& params, const Work& work,
                                     Place place)
      : place_(place),
        tokens_(Place::B::describe(place.start_of_b())),
        codes_(SwizzledRows<Place::A::kSpan>::offset(
            place.origin().column, arch::thread_index() % 4 * kBytes<typename Converter::Bits>)),
        converter_(params),
        scales_(params, Stage::first_column(work), place.origin().column),
        zero_points_(params, Stage::first_column(work), place.origin().column) {
    sums_.pin();
  }

  template <int N>
  GEMMARY_DEVICE void multiply(Shared stage, int k_tile, Width<N>) {
    const u64 tokens = tokens_ + stage.offset / 16;
    Chunk chunks[2];
    u32 fragments[2][kBands][kSteps][4];
    load(stage, k_tile, 0, chunks[0], chunks[1]);
#pragma unroll
    for (int i = 0; i < kChunks; ++i) {
      if (i + 1 < kChunks) load(stage, k_tile, (i + 1) * kChunk, chunks[~i & 1], chunks[i % 2]);
      convert(chunks[i % 2], fragments[i % 2]);
      sums_.template pin<N>();
      arch::wgmma_fence();
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        const u64 b = tokens + place_.step_in_b(i * kChunk + 16 * step) / 16;
#pragma unroll
        for (int band = 0; band < kBands; ++band)
          Instruction::template issue<N>(sums_.bands[band], fragments[i % 2][band][step], b, true);
      }
      arch::wgmma_commit();
      if (i + 1 < kChunks) arch::wgmma_wait<1>();
    }
    arch::wgmma_wait<0>();
  }

  GEMMARY_DEVICE void collect(typename Place::Result& result, Conjugation conjugation) {
    sums_.collect(result, conjugation);
  }

 private:
  // Loads the chunk that starts at `k`. A block that began in the one `before` is not read again.
  GEMMARY_DEVICE void load(Shared stage, int k_tile, int k, Chunk& chunk,
                           const Chunk& before) const {
#pragma unroll
    for (int i = 0; i < 2 * kBands; ++i) {
      const int band = i / 2, range = Place::range_of(band, 0);
      const int step = Place::step_of(band, i % 2 * 2).column;
      Line& line = chunk[band][i % 2];
#pragma unroll
      for (int load = 0; load < kLoads; ++load) {
        // The swizzle is linear over bits, and the same in all of a thread's lines.
        const int byte = k / Config::B::kPacking + load * Converter::kLoadPitch;
        const u32 distance = place_.step_in_a(band, byte) + i % 2 * 8 * Place::A::kSpan;
        const u32 within = distance % Place::A::kSpan;
        line.bits[load] = arch::load_shared<typename Converter::Bits>(
            Shared{((stage.offset + codes_) ^ within) + distance - within});
      }
#pragma unroll
      for (int j = 0; j < kSteps; ++j) {
        const int at = k + 16 * j;
        if (at % kRun == 0) {
          line.blocks[j] = Converter::block_of(scales_.at(stage, k_tile, at, range, step),
                                               zero_points_.at(stage, k_tile, at, range, step));
        } else {
          line.blocks[j] = j > 0 ? line.blocks[j - 1] : before[band][i % 2].blocks[kSteps - 1];
        }
      }
    }
  }

  GEMMARY_DEVICE void convert(const Chunk& chunk, u32 (&fragments)[kBands][kSteps][4]) const {
#pragma unroll
    for (int band = 0; band < kBands; ++band) {
#pragma unroll
      for (int i = 0; i < 4 * kSteps; ++i) {
        const Line& line = chunk[band][i % 2];
        const int pair = i / 2;
        u32& fragment = fragments[band][i / 4][i % 4];
        fragment =
            converter_.pair(Place::range_of(band, 0), line.bits[pair / Converter::kPairsPerLoad],
                            pair % Converter::kPairsPerLoad, line.blocks[i / 4]);
        // Otherwise its last instruction could sink below the fence.
        arch::pin(fragment);
      }
    }
  }

  Place place_;
  u64 tokens_;
  u32 codes_;  // the thread's first, in a stage
  Converter converter_;
  typename Stage::ScalesOfB scales_;
  typename Stage::ZeroPointsOfB zero_points_;
  SwappedSums<Config> sums_;
};

}  // namespace gemmary
