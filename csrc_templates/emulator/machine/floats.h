// Floats narrower than f32, from and to their bits.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <vector>

#include "emulator/machine.h"

namespace gemmary::machine {

struct NarrowFloat {
  int bits, fraction_bits;
  unsigned largest;  // the pattern of the greatest finite value
  bool has_infinity, saturates;

  int min_exponent() const { return 2 - (1 << (bits - 2 - fraction_bits)); }
  unsigned sign_bit() const { return 1u << (bits - 1); }
};

inline const NarrowFloat& narrow_float(Format format) {
  static constexpr NarrowFloat kF16{16, 10, 0x7bff, true, false}, kBf16{16, 7, 0x7f7f, true, false},
      kE4m3{8, 3, 0x7e, false, true}, kE5m2{8, 2, 0x7b, true, true};
  return format == Format::f16    ? kF16
         : format == Format::bf16 ? kBf16
         : format == Format::e4m3 ? kE4m3
                                  : kE5m2;
}

inline std::vector<float> all_values(const NarrowFloat& type) {
  std::vector<float> values(2 * type.sign_bit());
  const unsigned one = 1u << type.fraction_bits;
  for (unsigned bits = 0; bits < type.sign_bit(); ++bits) {
    const int binade = std::max(0, int(bits / one) - 1);
    float value =
        std::ldexp(float(bits - binade * one), type.min_exponent() + binade - type.fraction_bits);
    if (bits > type.largest) value = type.has_infinity && bits == type.largest + 1 ? INFINITY : NAN;
    values[bits] = value;
    values[bits + type.sign_bit()] = -value;
  }
  return values;
}

inline const float* value_table(Format format) {
  static std::vector<float> tables[16];
  std::vector<float>& table = tables[int(format)];
  if (table.empty()) table = all_values(narrow_float(format));
  return table.data();
}

float decode_float(Format format, unsigned bits) { return value_table(format)[bits]; }

inline uint64_t bits_of(double value) {
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

unsigned encode_float(Format format, float value) {
  const NarrowFloat& type = narrow_float(format);
  if (std::isnan(value)) return type.sign_bit() - 1;
  unsigned bits = type.largest + 1;
  if (std::isfinite(value)) {
    const double magnitude = std::abs(value);
    const int exponent = std::max(int(bits_of(magnitude) >> 52) - 1023, type.min_exponent());
    // The sum's last place is the result's. A significand that rounds up carries into the
    // exponent's bits by itself.
    const uint64_t magic = uint64_t(exponent + 1023 + 52 - type.fraction_bits) << 52;
    double offset;
    memcpy(&offset, &magic, sizeof offset);
    bits = bits_of(magnitude + offset) - magic;
    bits += (exponent - type.min_exponent()) << type.fraction_bits;
  }
  return std::min(bits, type.largest + !type.saturates) |
         (std::signbit(value) ? type.sign_bit() : 0);
}

// Adds to the i-th sum in a lane's registers, or else replaces it.
inline void add_to_sum(Format format, void* registers, int i, double term, bool accumulate = true) {
  if (format == Format::f32) {
    float& sum = static_cast<float*>(registers)[i];
    sum = accumulate ? sum + term : term;
  } else if (format == Format::f64) {
    static_cast<double*>(registers)[i] += term;
  } else if (format == Format::s32) {
    int& sum = static_cast<int*>(registers)[i];
    sum = (accumulate ? sum : 0) + int(term);
  } else {
    unsigned short& bits = static_cast<unsigned short*>(registers)[i];
    bits = encode_float(format, accumulate ? decode_float(format, bits) + term : term);
  }
}

}  // namespace gemmary::machine
