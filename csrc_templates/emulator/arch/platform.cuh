// The emulator's twin of arch/platform.cuh.
#pragma once

#include "emulator/machine.h"

#define GEMMARY_DEVICE inline
#define GEMMARY_COPY_BYTES __builtin_memcpy
#define GEMMARY_OFFSET_OF(type, member) __builtin_offsetof(type, member)

#define GEMMARY_KERNEL(name, threads)                         \
  static void name(const Params& params);                     \
  void gemmary::machine::run_kernel(const void* parameters) { \
    name(*static_cast<const Params*>(parameters));            \
  }                                                           \
  static void name(const Params& params)
