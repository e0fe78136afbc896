// Reads the offsets of groups of rows. It writes the table of their stretches, and zeroes the rows
// of one result that lie past the last group. A launch may leave out either.
#pragma once

#include "grouping/groups_of_rows.cuh"
#include "kernel/block_scan.cuh"
#include "layout/vector.cuh"

namespace gemmary {

// Whatever the offsets are, the groups come out in order and inside the rows. So no kernel that
// reads the table has anything to check. Of the tiling, `slices` is a tile's height, `group_rows` a
// stretch's most tiles, and `tiles` the table's length. The problem's K counts the groups.
template <class Config>
class LayGroups {
  using Params = typename Config::Params;
  using Element = typename Config::Element;
  static constexpr int kThreads = Config::kThreads;

 public:
  static GEMMARY_DEVICE void run(const Params& params) {
    const int groups = params.problem.k, each = (groups + kThreads - 1) / kThreads;
    const int first = arch::thread_index() * each;
    const Span own{min(first, groups), min(first + each, groups)};
    arch::admit_next_kernel();
    arch::await_previous_kernel();

    int end = 0;
    for (int group = own.start; group < own.end; ++group) end = end_of(params, group, end);
    const Scanned ends = scan_block<kThreads>(end, {0}, [](int x, int y) { return max(x, y); });
    if (params.stretches && arch::block_index() == 0) write_table(params, own, ends.before);
    if (params.cleared.data) clear(params, ends.all);
  }

 private:
  static GEMMARY_DEVICE int end_of(const Params& params, int group, int start) {
    return int(max(s64(start), min(params.offsets[group], s64(params.problem.m))));
  }

  static GEMMARY_DEVICE int tiles_over(const Params& params, int rows) {
    const Divisor& height = params.tiling.slices;
    return height.quotient(rows + height.value - 1);
  }

  // Calls visit(group, rows) for each of some groups, the first of which starts at `start`.
  template <class Visit>
  static GEMMARY_DEVICE void for_each(const Params& params, Span groups, int start, Visit visit) {
    for (int group = groups.start; group < groups.end; ++group) {
      const Span rows{start, end_of(params, group, start)};
      visit(group, rows);
      start = rows.end;
    }
  }

  static GEMMARY_DEVICE void write_table(const Params& params, Span own, int start) {
    int count = 0;
    for_each(params, own, start, [&](int group, Span rows) {
      arch::expect_within("offsets", group, params.offsets[group], rows.start, params.problem.m);
      count += tiles_over(params, rows.length());
    });
    const Scanned tiles =
        scan_block<kThreads>(count, {kThreads / 8}, [](int x, int y) { return x + y; });

    int tile = tiles.before;
    if (arch::thread_index() == 0) arch::store_global(params.tile_starts, 0);
    for_each(params, own, start, [&](int group, Span rows) {
      tile = write_group(params, group, rows, tile);
      arch::store_global(params.tile_starts + group + 1, tile);
    });
    for (tile = tiles.all + arch::thread_index(); tile < params.tiling.tile_count();
         tile += kThreads)
      arch::store_global(params.stretches + 4 * tile, Stretch{-1});
  }

  // Cuts a group into even stretches. Returns the row of tiles that comes after its own.
  static GEMMARY_DEVICE int write_group(const Params& params, int group, Span rows, int tile) {
    const Divisor& most = params.tiling.group_rows;
    const int tiles = tiles_over(params, rows.length());
    const int stretches = most.quotient(tiles + most.value - 1);
    const int each = stretches > 1 ? (tiles + stretches - 1) / stretches : tiles;
    for (int done = 0; done < tiles; done += each) {
      const int height = params.tiling.slices.value, start = rows.start + done * height;
      const Stretch stretch{
          group, {start, start + min(each * height, rows.end - start)}, tile + done};
      for (int i = done; i < min(tiles, done + each); ++i)
        arch::store_global(params.stretches + 4 * (tile + i), stretch);
    }
    return tile + tiles;
  }

  // Each warp takes whole rows.
  static GEMMARY_DEVICE void clear(const Params& params, int first) {
    constexpr int kWarps = kThreads / 32, kVector = 16 / kBytes<Element>;
    const int warp = arch::block_index() * kWarps + arch::thread_index() / 32;
    const int lane = arch::thread_index() % 32, n = params.problem.n;
    const int vectored = params.cleared.row_alignment == 16 ? n / kVector * kVector : 0;
    for (s64 i = s64(first) + warp; i < params.problem.m; i += arch::block_count() * kWarps) {
      const int row = params.scatter.data ? params.scatter.row_at(i) : i;
      if (row < 0) continue;
      for (int column = lane * kVector; column < vectored; column += 32 * kVector)
        arch::store_global(params.cleared.address({}, {row, column}), Vector<Element, kVector>{});
      for (int column = vectored + lane; column < n; column += 32)
        arch::store_global(params.cleared.address({}, {row, column}), Element{});
    }
  }
};

}  // namespace gemmary
