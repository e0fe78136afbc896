// The pairing of `acc_even` and `acc_odd`: column j of D comes from columns 2j and 2j + 1 of B.
//
// A tile of B is loaded and multiplied as if there were no pairing. Its sums are then put in the
// order that pairing/halves.cuh has them in. pairing/whole.cuh explains the members.
#pragma once

#include "arch/thread.cuh"
#include "pairing/halves.cuh"

namespace gemmary {

struct Neighbours : OneRange, TwoSums {
  template <class Columns>
  struct Paired;
  // A lane that has both of each pair keeps them. Otherwise two lanes exchange every other column.
  template <int Count, int Run, int Period>
  struct Paired<Axis<Count, Run, Period>> {
    using Type = Axis<Count, max(1, Run / 2), (Run > 1 ? Period / 2 : Period)>;
  };
  template <int Period, int Count, int Pitch>
  struct Paired<Strips<Axis<2, 1, Period>, Count, Pitch>> {
    using Type = Strips<Axis<1, 1, Period>, 2 * Count, Pitch / 2>;
  };

  template <class Sums>
  using Result = typename Sums::template WithColumns<typename Paired<typename Sums::Columns>::Type>;

  template <class Sums>
  static GEMMARY_DEVICE Result<Sums> placed(const Sums& sums) {
    using Columns = typename Sums::Columns;
    const int first = sums.lane_origin.column;
    Result<Sums> result;
    result.warp_origin = {sums.warp_origin.row, sums.warp_origin.column / 2};
    result.lane_origin = {sums.lane_origin.row, first / 2 + first % 2 * (Columns::kPeriod / 2)};
    return result;
  }

  template <class Sums>
  static GEMMARY_DEVICE Result<Sums> arranged(const Sums& sums) {
    constexpr int kPairs = Sums::Columns::kCount / 2;
    constexpr int kNeighbour = Sums::kColumnLanes & -Sums::kColumnLanes;
    const int lane = arch::thread_index() % 32;
    Result<Sums> result = placed(sums);
#pragma unroll
    for (int pair = 0; pair < Sums::kCount / 2; ++pair) {
      auto even = sums.sums[2 * pair], odd = sums.sums[2 * pair + 1];
      if constexpr (Sums::Columns::kRun == 1) {
        const bool has_odd = lane & kNeighbour;
        const auto received = arch::shuffle(has_odd ? even : odd, lane ^ kNeighbour);
        even = has_odd ? received : even;
        odd = has_odd ? odd : received;
      }
      const int place = pair / kPairs * 2 * kPairs + pair % kPairs;
      result.sums[place] = even;
      result.sums[place + kPairs] = odd;
    }
    return result;
  }
};

}  // namespace gemmary
