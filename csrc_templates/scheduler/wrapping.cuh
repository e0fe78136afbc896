// Wraps a large grid of tiles round a smaller one, so that reductions need few slots.
//
// The host describes only the smaller grid, whose tiles Config::Jobs deals out. Each job also takes
// the tiles that lie a whole number of periods below it or to its right, in a fixed order.
#pragma once

#include "scheduler/tiling.cuh"

namespace gemmary {

// In blocks' tiles. A grid that is cut along K is its own period.
struct Wrap {
  MatrixCoord period, grid;
};

template <class Config>
class Wrapping {
 public:
  static constexpr bool kAlwaysRepeats = true;

  GEMMARY_DEVICE Wrapping(const typename Config::Params& params, int block)
      : params_(params), jobs_(params, block) {}

  GEMMARY_DEVICE bool next(Work& work) {
    const Wrap& wrap = params_.wrap;
    if (!has_job_ || !advance()) {
      if (!(has_job_ = jobs_.next(job_))) return false;
      periods_ = {0, 0};
    }
    work = job_;
    Config::Grid::bound(params_, position(), work);
    // Two teams that take turns may be finishing consecutive tiles at once, so those use different
    // slots.
    work.slot = job_.slot + wrap.period * MatrixCoord{periods_.row & 1, periods_.column & 1};
    work.laps = {periods_.row >> 1, periods_.column >> 1};
    return true;
  }

 private:
  GEMMARY_DEVICE MatrixCoord position() const { return job_.slot + params_.wrap.period * periods_; }

  // Moves to the job's next tile, if it has one.
  GEMMARY_DEVICE bool advance() {
    ++periods_.column;
    if (position().column >= params_.wrap.grid.column) periods_ = {periods_.row + 1, 0};
    return position().row < params_.wrap.grid.row;
  }

  const typename Config::Params& params_;
  typename Config::Jobs jobs_;
  Work job_;
  MatrixCoord periods_;
  bool has_job_ = false;
};

}  // namespace gemmary
