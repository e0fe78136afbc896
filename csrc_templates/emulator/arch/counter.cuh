// The emulator's twin of arch/counter.cuh.
#pragma once

#include "layout/element.cuh"

namespace gemmary::arch {

using machine::await_count;
using machine::count_up;
using machine::read_count;

}  // namespace gemmary::arch
