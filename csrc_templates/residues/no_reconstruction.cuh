// For a product that always multiplies.
#pragma once

#include "scheduler/tiling.cuh"

namespace gemmary {

template <class Config>
struct NoReconstruction {
  // Whether the sums come from `run`, in place of the mainloop.
  static GEMMARY_DEVICE constexpr bool applies(const typename Config::Params&) { return false; }

  // The whole block calls it, with sums that are zero.
  template <class Sums>
  static GEMMARY_DEVICE void run(const typename Config::Params&, const Work&, Sums&) {}
};

}  // namespace gemmary
