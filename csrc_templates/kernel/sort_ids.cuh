// A stable sort of some slots by their ids, of which it also finds each one's end.
#pragma once

#include "arch/thread.cuh"
#include "layout/convert.cuh"
#include "layout/indices.cuh"
#include "scheduler/tiling.cuh"

namespace gemmary {

// The problem's M counts the slots, and its N the ids. Any id out of that range counts as N.
//
// Each block takes `strip_rows` ids, and reads all the slots to find those that have them. So none
// waits for another, and there are no atomics. A block with several ids lists their slots first,
// and then each of its warps sorts some out of the list.
template <class Config>
class SortIds {
  using Params = typename Config::Params;
  static constexpr int kWarps = Config::kThreads / 32, kLoads = 8;

  // How many slots have an id below a range, and how many inside it.
  struct alignas(8) Counts {
    int below, inside;
  };

 public:
  static GEMMARY_DEVICE void run(const Params& params) {
    const int warp = arch::thread_index() / 32, slots = params.problem.m;
    const int first = arch::block_index() * params.tiling.strip_rows;
    const Span ids{first, min(first + params.tiling.strip_rows, params.problem.n + 1)};
    const int each = (slots + kWarps - 1) / kWarps;
    const Span own{min(warp * each, slots), min(warp * each + each, slots)};
    const auto itself = [](int slot) { return slot; };
    arch::admit_next_kernel();
    arch::await_previous_kernel();

    const Counts mine = count(params, own, itself, ids);
    if (lane() == 0) arch::store_shared(Shared{u32(8 * warp)}, mine);
    arch::sync_block();
    Counts all{};
    int earlier = 0;
#pragma unroll
    for (int other = 0; other < kWarps; ++other) {
      const Counts theirs = arch::load_shared<Counts>(Shared{u32(8 * other)});
      all = {all.below + theirs.below, all.inside + theirs.inside};
      earlier += other < warp ? theirs.inside : 0;
    }

    const Span rows{all.below, all.below + all.inside};
    if (ids.length() == 1) {
      if (mine.inside) finish(params, own, itself, first, rows.start + earlier);
      if (warp == 0) write_end(params, first, rows.end);
      return;
    }
    select(params, own, itself, ids, rows.start + earlier,
           [&](int row, int slot) { arch::store_global(params.listed + row, slot); });
    arch::sync_block();
    const auto listed = [&](int row) { return arch::load_global<s32>(params.listed + row); };
    for (int id = first + warp; id < ids.end; id += kWarps) {
      const Counts counts = count(params, rows, listed, {id, id + 1});
      finish(params, rows, listed, id, rows.start + counts.below);
      write_end(params, id, rows.start + counts.below + counts.inside);
    }
  }

 private:
  static GEMMARY_DEVICE int lane() { return arch::thread_index() % 32; }

  // Has the warp go through a list of slots, 32 at a time, and call visit(slot, id). Past the
  // list's end the id is above all others.
  template <class SlotAt, class Visit>
  static GEMMARY_DEVICE void walk(const Params& params, Span list, SlotAt slot_at, Visit visit) {
    for (int start = list.start; start < list.end; start += 32 * kLoads) {
      int slots[kLoads], ids[kLoads];
#pragma unroll
      for (int i = 0; i < kLoads; ++i) {
        const int place = start + 32 * i + lane();
        slots[i] = slot_at(min(place, list.end - 1));
        const int id = params.ids.row_at(slots[i]);
        ids[i] = place >= list.end ? params.problem.n + 1 : id < 0 ? params.problem.n : id;
      }
#pragma unroll
      for (int i = 0; i < kLoads; ++i) visit(slots[i], ids[i]);
    }
  }

  template <class SlotAt>
  static GEMMARY_DEVICE Counts count(const Params& params, Span list, SlotAt slot_at, Span ids) {
    int below = 0, up_to_end = 0;
    walk(params, list, slot_at, [&](int, int id) {
      below += id < ids.start;
      up_to_end += id < ids.end;
    });
#pragma unroll
    for (int bit = 1; bit < 32; bit *= 2) {
      below += arch::shuffle(below, lane() ^ bit);
      up_to_end += arch::shuffle(up_to_end, lane() ^ bit);
    }
    return {below, up_to_end - below};
  }

  // Calls write(row, slot) for the slots that have one of some ids, in order from that row on.
  template <class SlotAt, class Write>
  static GEMMARY_DEVICE void select(const Params& params, Span list, SlotAt slot_at, Span ids,
                                    int row, Write write) {
    walk(params, list, slot_at, [&](int slot, int id) {
      const bool is_wanted = ids.start <= id && id < ids.end;
      const u32 wanted = arch::lanes_where(is_wanted);
      if (is_wanted) write(row + arch::count_bits(wanted & ((1u << lane()) - 1)), slot);
      row += arch::count_bits(wanted);
    });
  }

  template <class SlotAt>
  static GEMMARY_DEVICE void finish(const Params& params, Span list, SlotAt slot_at, int id,
                                    int first_row) {
    select(params, list, slot_at, {id, id + 1}, first_row, [&](int row, int slot) {
      if constexpr (Config::kRoutes) {
        const int place = id < params.problem.n ? row : -1;
        const auto weight =
            arch::load_global<typename Config::Element>(params.weights.address({}, {slot, 0}));
        arch::store_global(params.tokens.address({}, {row, 0}), slot / params.top_k.value);
        arch::store_global(params.places.address({}, {slot, 0}), place);
        arch::store_global(params.sorted_weights.address({}, {row, 0}), weight);
      } else {
        arch::store_global(params.order.address({}, {row, 0}), slot);
      }
    });
  }

  static GEMMARY_DEVICE void write_end(const Params& params, int id, int end) {
    if (id < params.problem.n && lane() == 0)
      arch::store_global(params.ends.address({}, {0, id}), end);
  }
};

}  // namespace gemmary
