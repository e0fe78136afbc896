// What the twins of arch/ ask of the emulated machine. Each call acts for the running thread.
#pragma once

#include "layout/format.cuh"

namespace gemmary::machine {

using Offset = unsigned;
constexpr int kOwnBlock = -1;

int thread_index();
int block_index();
int block_count();

void sync_threads(int barrier, int threads);
void arrive_among(int barrier, int threads);
void sync_block();
void sync_cluster();

// Waits for the whole warp. The last lane to arrive runs `act` on all 32 lanes' arguments.
using WarpAction = void (*)(void* const* lanes);
void meet_warp(const char* what, WarpAction act = nullptr, void* argument = nullptr);

// These check the access, and return its bytes.
const void* read_shared(Offset offset, int bytes, int rank = kOwnBlock);
void* write_shared(Offset offset, int bytes);
const void* read_global(const void* address, int bytes);
void* write_global(void* address, int bytes);

void require_alignment(Offset offset, int alignment);
void expect_within(const char* name, int place, long long value, long long low, long long high);

int count_up(int* counter);
int read_count(const int* counter);
void await_count(const int* counter, int count);

void copy_async(Offset to, const void* from, int bytes, int valid_bytes);
void commit_copies();
void await_copies(int pending);
void arrive_after_copies(Offset barrier);

void load_matrices(unsigned* words, Offset row, bool transposed);
void store_matrices(Offset row, const unsigned* words, bool transposed);

void barrier_init(Offset barrier, int arrivals);
void barrier_arrive(Offset barrier, int rank, int expected_bytes);
void barrier_wait(Offset barrier, int parity);

struct Box {
  const void* map;
  int corner[4];
  Offset place;
};
void load_box(const Box& box, Offset barrier, unsigned ranks);  // no ranks: this block alone
void store_box(const Box& box);
void commit_box_stores();
void await_box_stores(int pending);
void fence_async_proxy();

float decode_float(Format format, unsigned bits);
unsigned encode_float(Format format, float value);

struct Mma {
  Format accumulator, a, b;
  int m, k;
  void* sums;
  const void *a_registers, *b_registers;
};
void mma(Mma instruction);

struct Wgmma {
  Format accumulator, a, b;
  int n;
  bool k_major_a, k_major_b;
  unsigned long long descriptor_a, descriptor_b;
  bool accumulate;
  void* registers;
  const void* a_registers;  // if A is not in shared memory
};
void wgmma_fence();
void wgmma_issue(Wgmma instruction);
void wgmma_commit();
void wgmma_wait(int pending);

// Defined by GEMMARY_KERNEL.
void run_kernel(const void* parameters);

}  // namespace gemmary::machine
