// Finds the scale of each line of an operand, and counts the lines that residues do not suit.
#pragma once

#include "arch/mma.cuh"
#include "layout/convert.cuh"
#include "residues/planes.cuh"
#include "scheduler/tiling.cuh"

namespace gemmary {

// Rounding to integers errs in proportion to the lines' norms, and a native product in proportion
// to the sum of its terms' magnitudes. Take a line's magnitudes as a vector. It is even if that is
// within 43 degrees of a constant one. For two such lines, the second measure is at least a
// sixteenth of the first, however their large values lie.
template <class Config>
class MeasureLines {
  using Params = typename Config::Params;
  using Element = typename Config::Element;
  static constexpr int kLines = 16, kTeam = Config::kThreads / kLines;
  static constexpr f64 kLeastSquaredCosine = 17.0 / 32;

  struct Norms {
    f64 magnitudes, squares;
  };

 public:
  static GEMMARY_DEVICE void run(const Params& params) {
    const int thread = arch::thread_index();
    const Batch batch = params.tiling.batch_of(arch::block_index());
    const int first = kLines * params.tiling.position_of(arch::block_index()).row;
    // Neighbouring threads read neighbouring elements.
    const bool is_k_major = params.original.column_stride == 1;
    const int line = is_k_major ? thread / kTeam : thread % kLines;
    const int member = is_k_major ? thread % kTeam : thread / kLines;
    arch::await_previous_kernel();
    arch::store_shared(slot(line, member), share_of(params, batch, first + line, member));
    arch::sync_block();
    if (thread >= kLines) return;

    Norms norms{};
    for (int each = 0; each < kTeam; ++each) {
      const auto share = arch::load_shared<Norms>(slot(thread, each));
      norms = {norms.magnitudes + share.magnitudes, norms.squares + share.squares};
    }
    const bool is_zero = norms.magnitudes == 0;
    if (!is_zero && !is_even(norms, f64(params.problem.n) * kPartsOf<Element>))
      arch::count_up(params.uneven_lines);
    const f64 scale = is_zero ? 1 : Config::Moduli::kGreatestNorm / arch::sqrt(norms.squares);
    arch::store_global(params.exponents.address(batch, {0, first + thread}),
                       int(bit_cast<u64>(scale) >> 52) - 1023);
  }

 private:
  static GEMMARY_DEVICE Shared slot(int line, int member) {
    return {u32(kBytes<Norms> * (member * kLines + line))};
  }

  static GEMMARY_DEVICE Norms share_of(const Params& params, Batch batch, int line, int member) {
    Norms norms{};
    if (line >= params.problem.m) return norms;
#pragma unroll 8
    for (int k = member; k < params.problem.n; k += kTeam) {
      auto value = arch::load_global<Element>(
          params.original.address(batch, {params.tiling.right_half + line, k}));
#pragma unroll
      for (int part = 0; part < kPartsOf<Element>; ++part) {
        const f64 x = part_of(value, part);
        norms = {norms.magnitudes + arch::abs(x), arch::multiply_add(x, x, norms.squares)};
      }
    }
    return norms;
  }

  // An infinity or a NaN fails too, as does a norm so extreme that its square is not to be trusted.
  static GEMMARY_DEVICE bool is_even(Norms norms, f64 count) {
    return norms.squares > 0x1p-900 && norms.squares < 0x1p900 &&
           norms.magnitudes * norms.magnitudes >= kLeastSquaredCosine * count * norms.squares;
  }
};

}  // namespace gemmary
