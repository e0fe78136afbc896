// The tensor memory accelerator: asynchronous copies of whole boxes.
#pragma once

#include "arch/memory.cuh"
#include "layout/tensor_map.cuh"

namespace gemmary::arch {

// How long L2 should keep what a copy reads.
GEMMARY_DEVICE u64 cache_policy(bool reads_once) {
  u64 brief, usual;
  asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(brief));
  asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(usual));
  return reads_once ? brief : usual;
}

GEMMARY_DEVICE void prefetch_map(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

// Into L2, which is coherent, so this may come before the box has been written.
GEMMARY_DEVICE void prefetch_box(const TensorMap& map, Batch batch, MatrixCoord at, u64 policy) {
  asm volatile("cp.async.bulk.prefetch.tensor.4d.L2.global.L2::cache_hint [%0, {%1, %2, %3, %4}], %5;"
               :
               : "l"(&map), "r"(at.column), "r"(at.row), "r"(batch.inner), "r"(batch.outer), "l"(policy)
               : "memory");
}

// Whatever lies outside the matrix arrives as zeros, and counts toward the barrier's bytes.
GEMMARY_DEVICE void load_box(Shared to, const TensorMap& map, Batch batch, MatrixCoord at, u64 policy, Shared barrier) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
      ".L2::cache_hint [%0], [%1, {%2, %3, %4, %5}], [%6], %7;"
      :
      : "r"(address_of(to)), "l"(&map), "r"(at.column), "r"(at.row), "r"(batch.inner),
        "r"(batch.outer), "r"(address_of(barrier)), "l"(policy)
      : "memory");
}

// The same, into every block of the cluster whose bit is set in `ranks`.
GEMMARY_DEVICE void multicast_box(Shared to, const TensorMap& map, Batch batch, MatrixCoord at, u64 policy, Shared barrier, u16 ranks) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
      ".multicast::cluster.L2::cache_hint [%0], [%1, {%2, %3, %4, %5}], [%6], %7, %8;"
      :
      : "r"(address_of(to)), "l"(&map), "r"(at.column), "r"(at.row), "r"(batch.inner),
        "r"(batch.outer), "r"(address_of(barrier)), "h"(ranks), "l"(policy)
      : "memory");
}

// Shows this thread's ordinary writes of shared memory to the copy engine.
GEMMARY_DEVICE void fence_async_proxy() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// Rows outside the matrix are dropped, but columns only in whole 16-byte chunks.
GEMMARY_DEVICE void store_box(const TensorMap& map, Batch batch, MatrixCoord at, Shared from) {
  asm volatile("cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%0, {%1, %2, %3, %4}], [%5];"
               :
               : "l"(&map), "r"(at.column), "r"(at.row), "r"(batch.inner), "r"(batch.outer),
                 "r"(address_of(from))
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
