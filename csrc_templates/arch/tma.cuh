// The tensor memory accelerator: asynchronous copies of whole boxes.
#pragma once

#include "arch/memory.cuh"
#include "layout/tensor_map.cuh"

namespace gemmary::arch {

GEMMARY_DEVICE void prefetch_map(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

// Issues `instruction` with operands %0 to %5 describing the box, and asks L2 to drop the lines
// first if they are read once. Other copies must carry no hint at all: with evict_normal, L2 stops
// merging neighbouring blocks' requests, and large products lose a quarter of their speed.
#define GEMMARY_READ_BOX(instruction, operands, box, ...)                                 \
  asm volatile(                                                                           \
      "{\n.reg .pred once;\n.reg .b64 policy;\nsetp.ne.b32 once, %5, 0;\n"                \
      "createpolicy.fractional.L2::evict_first.b64 policy;\n"                             \
      "@once " instruction ".L2::cache_hint " operands                                    \
      ", policy;\n"                                                                       \
      "@!once " instruction " " operands ";\n}"                                           \
      :                                                                                   \
      : "l"(&box.map), "r"(box.corner.column), "r"(box.corner.row), "r"(box.batch.inner), \
        "r"(box.batch.outer), "r"(u32(box.read_once)), ##__VA_ARGS__                      \
      : "memory")

// Prefetches a box into L2. That is coherent, so this may come before the box has been written.
GEMMARY_DEVICE void prefetch_box(const Box& box) {
  GEMMARY_READ_BOX("cp.async.bulk.prefetch.tensor.4d.L2.global", "[%0, {%1, %2, %3, %4}]", box);
}

// Copies a box to shared memory.
// Whatever lies outside the matrix arrives as zeros, and counts toward the barrier's bytes.
GEMMARY_DEVICE void load_box(Shared to, const Box& box, Shared barrier) {
  GEMMARY_READ_BOX("cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes",
                   "[%6], [%0, {%1, %2, %3, %4}], [%7]", box, "r"(address_of(to)),
                   "r"(address_of(barrier)));
}

// The same, into every block of the cluster whose bit is set in `ranks`.
GEMMARY_DEVICE void multicast_box(Shared to, const Box& box, Shared barrier, u16 ranks) {
  GEMMARY_READ_BOX(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::"
      "cluster",
      "[%6], [%0, {%1, %2, %3, %4}], [%7], %8", box, "r"(address_of(to)), "r"(address_of(barrier)),
      "h"(ranks));
}

// Shows this thread's ordinary writes of shared memory to the copy engine.
GEMMARY_DEVICE void fence_async_proxy() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// Copies a box from shared memory.
// Rows outside the matrix are dropped, but columns only in whole 16-byte chunks.
GEMMARY_DEVICE void store_box(const Box& box, Shared from) {
  asm volatile("cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%0, {%1, %2, %3, %4}], [%5];"
               :
               : "l"(&box.map), "r"(box.corner.column), "r"(box.corner.row), "r"(box.batch.inner),
                 "r"(box.batch.outer), "r"(address_of(from))
               : "memory");
}

GEMMARY_DEVICE void commit_box_stores() {
  asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}

// Returns when all but this thread's latest Pending groups have been read from shared memory.
template <int Pending>
GEMMARY_DEVICE void await_box_stores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(Pending) : "memory");
}

}  // namespace gemmary::arch
