// Gives each of a batch's tiles, which Config::Jobs deals out, only its own group's part of K.
#pragma once

#include "arch/thread.cuh"
#include "grouping/groups_of_k.cuh"

namespace gemmary {

template <class Config>
class GroupedK {
 public:
  static constexpr bool kAlwaysRepeats = false;

  GEMMARY_DEVICE GroupedK(const typename Config::Params& params, int block)
      : params_(params), jobs_(params, block) {}

  GEMMARY_DEVICE bool next(Work& work) {
    if (!jobs_.next(work)) return false;
    arch::await_previous_kernel();
    const int group = work.batch.inner;
    const s64 k = params_.problem.k, end = params_.offsets[group];
    const s64 start = group ? max(s64(0), min(params_.offsets[group - 1], k)) : 0;
    arch::expect_within("offsets", group, end, start, k);
    work.k_span = {int(start), int(max(start, min(end, k)))};
    work.k_begin = 0;
    work.k_end = u32(work.k_span.length() + Config::Tile::kK - 1) / Config::Tile::kK;
    return true;
  }

 private:
  const typename Config::Params& params_;
  typename Config::Jobs jobs_;
};

}  // namespace gemmary
