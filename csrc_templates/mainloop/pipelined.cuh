// CUTLASS's MmaPipelined: two stages in shared memory, fed through registers.
#pragma once

#include "arch/memory.cuh"
#include "layout/convert.cuh"
#include "mainloop/tile_iterators.cuh"

namespace gemmary {

// A thread's vectors of the next tile, on their way from global to shared memory.
template <class Iterator>
class HeldVectors {
  using Element = typename Iterator::Element;
  using SharedElement = typename Iterator::SharedElement;
  static constexpr int kVector = Iterator::kVector;
  using Values = Vector<Element, kVector>;

 public:
  GEMMARY_DEVICE void load(Iterator& iterator) {
    if (iterator.has_ragged_vector()) {
#pragma unroll
      for (int access = 0; access < Iterator::kAccesses; ++access) {
#pragma unroll
        for (int i = 0; i < kVector; ++i) {
          const Element* address = iterator.address(access) + i;
          held_[access].set(
              i, i < iterator.valid(access) ? arch::load_global<Element>(address) : Element{});
        }
      }
    } else {
#pragma unroll
      for (int access = 0; access < Iterator::kAccesses; ++access) {
        held_[access] =
            iterator.valid(access) ? arch::load_global<Values>(iterator.address(access)) : Values{};
      }
    }
    iterator.advance();
  }

  GEMMARY_DEVICE void store(const Iterator& iterator, Shared tile) const {
    if (!iterator.is_active()) return;
#pragma unroll
    for (int access = 0; access < Iterator::kAccesses; ++access) {
      arch::store_shared(iterator.place(tile, access), converted(held_[access]));
    }
  }

 private:
  static GEMMARY_DEVICE Vector<SharedElement, kVector> converted(Values values) {
    if constexpr (kSame<Element, SharedElement>) {
      return values;
    } else {
      f32 wide[kVector];
#pragma unroll
      for (int i = 0; i < kVector; ++i) wide[i] = convert<f32>(values[i]);
      return pack<SharedElement, kVector>(wide);
    }
  }

  Values held_[Iterator::kAccesses];
};

template <class Config>
struct Pipelined {
  using Warp = typename Config::Warp;
  using Iterators = typename Config::Sources;
  static_assert(Config::kStages == 2);

  static GEMMARY_DEVICE void run(const typename Config::Params& params, const Work& work,
                                 Warp& warp, typename Config::KReduction& k_reduction) {
    Iterators tiles(params, work);
    HeldVectors<typename Iterators::A> a;
    HeldVectors<typename Iterators::B> b;
    const auto fetch = [&] {
      a.load(tiles.a);
      b.load(tiles.b);
    };
    // The other stage was last read before the previous barrier, so one barrier a tile is enough.
    const auto publish = [&](Stage<Config> stage) {
      a.store(tiles.a, stage.a());
      b.store(tiles.b, stage.b());
      arch::sync_block();
    };

    Stage<Config> stage{0};
    fetch();
    publish(stage);
    warp.load(stage, 0);
#pragma unroll 1
    for (int k_tile = work.k_begin; k_tile < work.k_end; ++k_tile) {
      fetch();
      k_reduction.template add<Stage<Config>>(stage.a(), k_tile);
#pragma unroll
      for (int step = 0; step < Warp::kSteps; ++step) {
        if (step == Warp::kSteps - 1) publish(stage = stage.next());
        warp.load(stage, (step + 1) % Warp::kSteps);
        warp.multiply(step);
      }
    }
  }
};

}  // namespace gemmary
