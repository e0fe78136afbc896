// A product that is not cut into groups.
//
// A grouping says what a group's ends mean for loads and stores. Every one has these members. The
// scheduler that goes with it says where a group's tiles lie.
#pragma once

#include "layout/tensor_map.cuh"
#include "scheduler/tiling.cuh"

namespace gemmary {

struct Ungrouped {
  static constexpr bool kCutsRows = false, kCutsK = false;

  // The part of K that a job's steps count through.
  template <class Params>
  static GEMMARY_DEVICE Span k_span(const Params& params, const Work&) {
    return {0, params.problem.k};
  }

  // D, as a store writes it.
  template <class Params>
  static GEMMARY_DEVICE const auto& destination(const Params& params) {
    return params.d;
  }

  // The box that stores Rows rows from `corner` on, or as many as the tile has `room` for.
  template <int Rows>
  static GEMMARY_DEVICE Box box_to_store(const TensorMap& map, Batch batch, MatrixCoord corner,
                                         int /*room*/) {
    return {map, batch, corner};
  }
};

}  // namespace gemmary
