// The store of an epilogue that has no `d`.
#pragma once

#include "scheduler/tiling.cuh"

namespace gemmary {

template <class Config, class Piece>
struct NoStore {
  // With no store between its pieces and no edge to mind, an unrolled band has no branch, and its
  // instructions overlap freely.
  static constexpr bool kTakesBoxes = true, kTakesOnlyWholeTiles = true;

  // Whether the tile is whole along each axis that is reduced.
  static GEMMARY_DEVICE bool takes_whole_boxes(const typename Config::Params&, const Work& work,
                                               bool) {
    const MatrixCoord needed{Config::kReducesRows * Config::Tile::kM,
                             Config::kReducesColumns * Config::Tile::kN / Config::Pairing::kSums};
    return needed <= work.end - work.origin;
  }

  GEMMARY_DEVICE NoStore(const typename Config::Params&, int) {}

  template <bool InWholeBoxes = false, class Values>
  GEMMARY_DEVICE void write(const typename Config::Params&, const Piece&, const Values&) const {}

  GEMMARY_DEVICE void drain() const {}
};

}  // namespace gemmary
