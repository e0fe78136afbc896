// The portable mainloops' iterators for a grouped product, which may read its rows by index.
#pragma once

#include "layout/indices.cuh"
#include "mainloop/tile_iterators.cuh"

namespace gemmary {

// A TileIterator that reads the row `indices[i]` of its matrix for the row i, if there are indices.
template <class Plain>
class Gathering : public Plain {
 public:
  GEMMARY_DEVICE Gathering(const Plain& plain, const Indices& indices, const char* name)
      : Plain(plain), indices_(indices), name_(name) {
    look_up();
  }

  GEMMARY_DEVICE const typename Plain::Element* address(int access) const {
    return Plain::address(access, shifts_[access]);
  }

  GEMMARY_DEVICE void advance() {
    Plain::advance();
    if constexpr (!Plain::kKMajor) look_up();
  }

 private:
  GEMMARY_DEVICE void look_up() {
    if (!indices_.data) return;
#pragma unroll
    for (int access = 0; access < Plain::kAccesses; ++access) {
      const int row = Plain::row(access);
      shifts_[access] = Plain::has_row(access) ? max(0, indices_.row_at(row, name_)) - row : 0;
    }
  }

  const Indices& indices_;
  const char* name_;
  int shifts_[Plain::kAccesses] = {};
};

template <class Config, bool = Config::Grouping::kCutsK>
struct GatheringIterators {
  using Plain = TileIterators<Config>;
  using A = Gathering<typename Plain::A>;
  using B = typename Plain::B;

  GEMMARY_DEVICE GatheringIterators(const typename Config::Params& params, const Work& work)
      : a(Plain(params, work).a, params.gather, "gather"), b(Plain(params, work).b) {}

  A a;
  B b;
};

// Where K is cut, the rows that both operands store are positions along K.
template <class Config>
struct GatheringIterators<Config, true> {
  using Plain = TileIterators<Config>;
  using A = Gathering<typename Plain::A>;
  using B = Gathering<typename Plain::B>;

  GEMMARY_DEVICE GatheringIterators(const typename Config::Params& params, const Work& work)
      : a(Plain(params, work).a, params.scatter, "scatter"),
        b(Plain(params, work).b, params.gather, "gather") {}

  A a;
  B b;
};

}  // namespace gemmary
