// Prints the host's median microseconds for a call of the exported bias_gelu, in f16.
// Its arguments are m, n and k. exports.py compiles and runs it.
#define _POSIX_C_SOURCE 199309L
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "kernels.h"

// A batch is short enough that the stream's queue never fills.
enum { kCalls = 100, kBatches = 101 };

static void check(int failed) {
  if (!failed) return;
  fprintf(stderr, "A call returned %d. %s\n", failed, kernels_last_error());
  exit(1);
}

static void* zeros(size_t size) {
  CUdeviceptr address = 0;
  if (size) check(cuMemAlloc(&address, size) || cuMemsetD8Async(address, 0, size, NULL));
  return (void*)address;
}

static double microseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

static int by_value(const void* one, const void* other) {
  const double difference = *(const double*)one - *(const double*)other;
  return (difference > 0) - (difference < 0);
}

int main(int count, char** words) {
  if (count != 4) return 2;
  const int64_t m = atoi(words[1]), n = atoi(words[2]), k = atoi(words[3]);
  CUcontext context;
  CUstream stream;
  kernels_library* library;
  check(cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context));
  check(cuStreamCreate(&stream, CU_STREAM_DEFAULT));
  check(kernels_create(&library));

  const kernels_bias_gelu_arguments arguments = {.m = m,
                                                 .n = n,
                                                 .k = k,
                                                 .batch = 1,
                                                 .a = {zeros(2 * m * k), k, 1, 0},
                                                 .b = {zeros(2 * k * n), 1, k, 0},
                                                 .d = {zeros(2 * m * n), n, 1, 0},
                                                 .in_bias = {zeros(2 * n), 0}};
  size_t size;
  check(kernels_bias_gelu_workspace_size(library, &arguments, &size));
  void* workspace = zeros(size);

  double times[kBatches];
  for (int batch = 0; batch < kBatches; ++batch) {
    const double start = microseconds();
    for (int call = 0; call < kCalls; ++call) {
      check(kernels_bias_gelu(library, &arguments, workspace, size, stream));
    }
    times[batch] = (microseconds() - start) / kCalls;
    check(cuStreamSynchronize(stream));
  }
  qsort(times, kBatches, sizeof *times, by_value);
  printf("%.2f\n", times[kBatches / 2]);
  return 0;
}
