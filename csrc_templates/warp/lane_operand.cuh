// An operand that each lane loads for itself, as SIMT and Volta's tensor cores need.
#pragma once

#include "arch/memory.cuh"
#include "layout/operand_tile.cuh"
#include "layout/vector.cuh"

namespace gemmary {

// A step uses Packed values of K at each of the lane's Positions. A K-major tile is read
// StepsPerLoad steps at a time, and any other a run of positions at a time.
template <class Tile, class Positions, int Packed, int StepsPerLoad>
class LaneOperand {
  using Element = typename Tile::Element;
  static constexpr int kDepth = Packed * StepsPerLoad, kRun = Positions::kRun;

 public:
  using Unit = Vector<Element, Packed>;

  GEMMARY_DEVICE explicit LaneOperand(MatrixCoord origin) : offset_(Tile::offset(origin)) {}

  GEMMARY_DEVICE void load(Shared tile, int step) {
    if (step % StepsPerLoad) return;
#pragma unroll
    for (int first = 0; first < Positions::kCount; first += kRun) {
      const auto place = [&](int k) {
        return tile + Tile::moved(offset_, {Positions::offset(first), step * Packed + k});
      };
      if constexpr (Tile::kKMajor) {
        static_assert(kRun == 1);
        const auto values = arch::load_shared<Vector<Element, kDepth>>(place(0));
#pragma unroll
        for (int k = 0; k < kDepth; ++k) put(step, first, k, values[k]);
      } else {
#pragma unroll
        for (int k = 0; k < kDepth; ++k) {
          const auto values = arch::load_shared<Vector<Element, kRun>>(place(k));
#pragma unroll
          for (int i = 0; i < kRun; ++i) put(step, first + i, k, values[i]);
        }
      }
    }
  }

  GEMMARY_DEVICE const Unit& at(int step, int position) const {
    return units_[step % (2 * StepsPerLoad)][position];
  }

 private:
  GEMMARY_DEVICE void put(int step, int position, int k, Element value) {
    units_[(step + k / Packed) % (2 * StepsPerLoad)][position].set(k % Packed, value);
  }

  u32 offset_;
  Unit units_[2 * StepsPerLoad][Positions::kCount];
};

}  // namespace gemmary
