// What an instruction takes its operands' bits to be.
#pragma once

namespace gemmary {

// One-bit operands are told apart by how they are multiplied.
enum class Format {
  f16,
  bf16,
  tf32,
  f32,
  f64,
  e4m3,
  e5m2,
  s8,
  u8,
  s32,
  s4,
  u4,
  xor_popc,
  and_popc
};

}  // namespace gemmary
