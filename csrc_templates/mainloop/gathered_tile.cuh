// An operand's tile whose rows are named by indices. Hopper's TMA cannot gather, so the producer's
// other warps copy such rows by cp.async, to where TMA would have put them.
#pragma once

#include "arch/async_copy.cuh"
#include "arch/thread.cuh"
#include "layout/indices.cuh"

namespace gemmary {

constexpr int kGatheringWarps = 3;

// One warp's share of a BoxOperand's tile. Each of its copies takes a few whole rows of a box.
template <class Tile>
class GatheredTile {
  static constexpr int kLanesPerRow = Tile::kSpan / 16, kRowsPerCopy = 32 / kLanesPerRow;
  static constexpr int kStep = kGatheringWarps * kRowsPerCopy;
  static constexpr int kCopies = (Tile::kRows + kStep - 1) / kStep;
  // The lanes of a row take turns to hold its place, which leaves them few to keep.
  static constexpr int kHeld = (kCopies + kLanesPerRow - 1) / kLanesPerRow;
  // A row that no index names adds to the sums if it lies across K, and so must be zero.
  static constexpr bool kZeroesRows = !Tile::kKMajor;
  static constexpr u32 kNoRow = ~0u;

 public:
  GEMMARY_DEVICE explicit GatheredTile(int warp)
      : lane_(own_lane()), first_row_(warp * kRowsPerCopy + lane_ / kLanesPerRow) {}

  // Starts to load the indices at some places, for the tile's first rows.
  GEMMARY_DEVICE void fetch(const Indices& indices, Span places) {
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      if (indices.data && is_wanted(i, places)) fetched_[i] = indices.fetch(place_of(i, places));
    }
  }

  // Finds the rows of a matrix that those name.
  template <class T>
  GEMMARY_DEVICE void look_up(const Matrix<T>& matrix, const Indices& indices, const char* name,
                              Span places) {
    const u32 pitch = u64(matrix.row_stride) * kBytes<T> / 16;
    count_ = places.length();
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      const int place = place_of(i, places);
      const int index = is_wanted(i, places) ? indices.row_at(place, name, fetched_[i]) : -1;
      starts_[i] = index < 0 ? kNoRow : index * pitch;
    }
  }

  // Starts to copy those rows, from the first of some `columns` on.
  template <class T>
  GEMMARY_DEVICE void copy(Shared tile, const Matrix<T>& matrix, Span columns) const {
    const int byte = lane_ % kLanesPerRow * 16, room = min(columns.length(), 256) * kBytes<T>;
    const u8* corner = reinterpret_cast<const u8*>(matrix.data + columns.start) + byte;
    // Otherwise each row's address would be added up from its parts again.
    arch::pin(corner);
    // A copy of a length that is known takes half the instructions.
    if (room >= Tile::kBoxes * Tile::kSpan) {
      copy_rows(tile, corner, [](int) { return 16; });
    } else {
      copy_rows(tile, corner,
                [&](int box) { return max(0, min(room - byte - box * Tile::kSpan, 16)); });
    }
  }

 private:
  // If it knew where this came from, ptxas would read the slow special register at every use.
  static GEMMARY_DEVICE u32 own_lane() {
    const u32 lane = u32(arch::thread_index()) % 32;
    return kZeroesRows ? arch::shuffle(lane, lane) : lane;
  }

  GEMMARY_DEVICE int place_of(int held, Span places) const {
    return places.start + first_row_ + (held * kLanesPerRow + lane_ % kLanesPerRow) * kStep;
  }

  GEMMARY_DEVICE bool is_wanted(int held, Span places) const {
    return place_of(held, places) - places.start < min(places.length(), +Tile::kRows);
  }

  template <class BytesIn>
  GEMMARY_DEVICE void copy_rows(Shared tile, const u8* corner, BytesIn bytes_in) const {
    // The swizzle repeats after two steps.
    Shared places[2];
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      places[i] = tile + SwizzledRows<Tile::kSpan>::offset(first_row_ + i * kStep,
                                                           lane_ % kLanesPerRow * 16);
      arch::pin(places[i].offset);
    }
#pragma unroll
    for (int copy = 0; copy < kCopies; ++copy) {
      if (!kZeroesRows && copy % 4 == 0 && copy * kStep >= count_) break;
      const u32 start =
          arch::shuffle(starts_[copy / kLanesPerRow], copy % kLanesPerRow, kLanesPerRow);
      const bool is_past_tile =
          (copy + 1) * kStep > Tile::kRows && first_row_ + copy * kStep >= Tile::kRows;
      if (kZeroesRows ? is_past_tile : start == kNoRow) continue;
      const Shared to = places[copy % 2] + copy / 2 * 2 * kStep * Tile::kSpan;
      const u8* from = corner + 16 * u64(kZeroesRows && start == kNoRow ? 0 : start);
#pragma unroll
      for (int box = 0; box < Tile::kBoxes; ++box) {
        arch::copy_async<16>(to + box * Tile::kBoxBytes, from + box * Tile::kSpan,
                             kZeroesRows && start == kNoRow ? 0 : bytes_in(box));
      }
    }
  }

  u32 lane_;
  int first_row_, count_;
  Indices::Words fetched_[kHeld] = {};
  u32 starts_[kHeld];  // of the rows, in units of 16 bytes
};

}  // namespace gemmary
