// Writes one panel of an operand of any strides as the planes of residues/planes.cuh.
#pragma once

#include "arch/mma.cuh"
#include "layout/convert.cuh"
#include "residues/planes.cuh"
#include "scheduler/tiling.cuh"

namespace gemmary {

// Eight lanes share 128 values of a line. They deal those out so that their loads are neighbours,
// which reorders K, but alike in A and B. Whatever lies past the operand's edges is zero.
template <class Config>
class TakeResidues {
  using Params = typename Config::Params;
  using Element = typename Config::Element;
  static constexpr int kTeam = 8, kCount = 16, kParts = kPartsOf<Element>;
  // A value's parts, each with 2^63 added.
  using Integer = u64[kParts];

 public:
  static GEMMARY_DEVICE void run(const Params& params) {
    if (!uses_residues(params)) return;
    const int member = arch::thread_index() % kTeam;
    const MatrixCoord tile{Config::kThreads / kTeam, kTeam * kCount};
    const MatrixCoord start = params.tiling.position_of(arch::block_index()) * tile +
                              MatrixCoord{arch::thread_index() / kTeam, 0};
    Integer integers[kCount];
    fetch(params, start + MatrixCoord{0, params.first_k + member}, integers);

    u8* to = params.planes.address({}, start + MatrixCoord{0, member * kCount});
    for_each_plane<typename Config::Moduli>([&](int index, const Plane& plane) {
      Vector<u32, kCount / 4> bytes;
#pragma unroll
      for (int i = 0; i < kCount; i += 4) {
        const auto pair = [&](int j) {
          return arch::select_bytes(residue(integers[j], plane), residue(integers[j + 1], plane),
                                    0x40);
        };
        bytes.words[i / 4] = arch::select_bytes(pair(i), pair(i + 2), 0x5410);
      }
      arch::store_global(to + index * params.planes.inner_stride, bytes);
    });
  }

 private:
  static GEMMARY_DEVICE void fetch(const Params& params, MatrixCoord first,
                                   Integer (&integers)[kCount]) {
    const MatrixCoord in_original = first + MatrixCoord{params.tiling.right_half, 0};
    Element values[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const MatrixCoord step{0, kTeam * i};
      values[i] = first + step < params.problem.mn()
                      ? arch::load_global<Element>(params.original.address({}, in_original, step))
                      : Element{};
    }
    const f64 scale =
        power_of_two(arch::load_global<s32>(params.exponents.address({}, {0, first.row})));
    const f64 scales[] = {scale, params.original.flipped ? -scale : scale};
#pragma unroll
    for (int i = 0; i < kCount * kParts; ++i) {
      const f64 whole = arch::round(part_of(values[i / kParts], i % kParts) * scales[i % kParts]);
      integers[i / kParts][i % kParts] = u64(s64(whole)) ^ u64(1) << 63;
    }
  }

  static GEMMARY_DEVICE u32 residue(const Integer& integer, const Plane& plane) {
    s32 sum = plane.offset;
#pragma unroll
    for (int i = 0; i < 2 * kParts; ++i) {
      const u32 word = integer[i / 2] >> i % 2 * 32;
      sum = arch::dot_add<u8, u8>(word, plane.digits[i / 2][i % 2], sum);
    }
    // The sum has at most 20 bits, so this quotient is exact.
    const u32 quotient = u64(u32(sum)) * (~0u / plane.modulus + 1) >> 32;
    return sum - quotient * plane.modulus;
  }
};

}  // namespace gemmary
