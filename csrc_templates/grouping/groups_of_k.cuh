// `cuts: k`: each group has some of K, and a D of its own.
//
// The groups are the problem's batch, along which A and B do not move. Both lie across K, so a
// group can start anywhere. grouping/ungrouped.cuh explains the members.
#pragma once

#include "grouping/ungrouped.cuh"
#include "layout/indices.cuh"

namespace gemmary {

struct GroupsOfK : Ungrouped {
  static constexpr bool kCutsK = true;

  template <class Params>
  static GEMMARY_DEVICE Span k_span(const Params&, const Work& work) {
    return work.k_span;
  }
};

}  // namespace gemmary
