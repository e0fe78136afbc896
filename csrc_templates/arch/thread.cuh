// Thread indices, synchronisation and shuffles.
#pragma once

#include "layout/element.cuh"

namespace gemmary::arch {

GEMMARY_DEVICE int thread_index() { return threadIdx.x; }
GEMMARY_DEVICE int block_index() { return blockIdx.x; }
GEMMARY_DEVICE int block_count() { return gridDim.x; }

GEMMARY_DEVICE void sync_warp() { __syncwarp(); }
GEMMARY_DEVICE void sync_block() { __syncthreads(); }

// Waits for `threads` threads that name the same barrier, 1 to 15.
GEMMARY_DEVICE void sync_threads(int barrier, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

// Arrives at such a barrier without waiting.
GEMMARY_DEVICE void arrive_among(int barrier, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

// Waits for every thread of the cluster that has not exited. It orders shared memory alone: the
// default would also wait for writes to global memory, which takes far longer.
GEMMARY_DEVICE void sync_cluster() {
  asm volatile(
      "fence.release.sync_restrict::shared::cta.cluster;\n"
      "barrier.cluster.arrive.relaxed;\n"
      "barrier.cluster.wait;" ::
          : "memory");
}

// The source counts from the first of the `width` neighbouring lanes that the thread is among.
template <class T>
GEMMARY_DEVICE T shuffle(T value, int source_lane, int width = 32) {
  return __shfl_sync(~0u, value, source_lane, width);
}

GEMMARY_DEVICE bool any_lane(bool condition) { return __any_sync(~0u, condition); }

// A bit for each lane in which the condition holds.
GEMMARY_DEVICE u32 lanes_where(bool condition) {
  u32 lanes;
  asm volatile("{\n.reg .pred p;\nsetp.ne.b32 p, %1, 0;\nvote.sync.ballot.b32 %0, p, 0xffffffff;\n}"
               : "=r"(lanes)
               : "r"(u32(condition)));
  return lanes;
}

GEMMARY_DEVICE int count_bits(u32 bits) {
  int count;
  asm("popc.b32 %0, %1;" : "=r"(count) : "r"(bits));
  return count;
}

// True in one lane of the warp, the same one each time. The whole warp must call it.
GEMMARY_DEVICE bool elect_lane() {
  u32 elected;
  asm volatile("{\n.reg .pred p;\nelect.sync _|p, 0xffffffff;\nselp.u32 %0, 1, 0, p;\n}"
               : "=r"(elected));
  return elected;
}

template <int Registers>
GEMMARY_DEVICE void release_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Registers));
}

template <int Registers>
GEMMARY_DEVICE void claim_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Registers));
}

// Programmatic dependent launch, from sm_90: waits for the kernel before this one, and lets the
// next be launched. Call it before touching global memory.
GEMMARY_DEVICE void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;\ngriddepcontrol.launch_dependents;" ::: "memory");
#endif
}

// Lets the next kernel be launched even before this one has stopped waiting. It still waits for
// this one to end.
GEMMARY_DEVICE void admit_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

// Keeps the compiler from moving or merging uses of a register across this point.
GEMMARY_DEVICE void pin(f32& value) { asm volatile("" : "+f"(value)); }
GEMMARY_DEVICE void pin(f64& value) { asm volatile("" : "+d"(value)); }
GEMMARY_DEVICE void pin(s32& value) { asm volatile("" : "+r"(value)); }
GEMMARY_DEVICE void pin(u32& value) { asm volatile("" : "+r"(value)); }
GEMMARY_DEVICE void pin(const u8*& value) { asm volatile("" : "+l"(value)); }

}  // namespace gemmary::arch
