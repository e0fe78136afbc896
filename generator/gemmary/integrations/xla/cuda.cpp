// XLA's target for a GPU.
#include "driver.h"
#include "target.h"

extern "C" int cuStreamGetCtx(void* stream, void** context);

namespace {

Programs<Function> programs;

std::string fault_of(int error) {
  return error ? std::string("The CUDA driver reported: ") + driver_message(error) + "." : "";
}

struct Gpu {
  void *stream, *context;

  const Function* find(int64_t key) { return programs.find(key, uint64_t(context)); }

  std::string replace_address(void* map, uint64_t address) {
    return fault_of(cuTensorMapReplaceAddress(map, reinterpret_cast<void*>(address)));
  }

  std::string clear(uint64_t address, int64_t size) {
    return fault_of(cuMemsetD8Async(address, 0, size, stream));
  }

  std::string queue(Function function, int64_t blocks, int64_t cluster_blocks, void* parameters) {
    return fault_of(launch(function, blocks, cluster_blocks, parameters, stream));
  }
};

ffi::Error call(void* stream, ffi::RemainingArgs operands, ffi::RemainingRets results,
                ffi::Dictionary attributes) {
  Gpu gpu{stream, nullptr};
  int error = cuStreamGetCtx(stream, &gpu.context);
  if (error || (error = cuCtxPushCurrent_v2(gpu.context))) return outcome(fault_of(error));
  const std::string fault = run(Call(operands, results, attributes), gpu);
  cuCtxPopCurrent_v2(&gpu.context);
  return outcome(fault);
}

}  // namespace

void gemmary_add_program(int64_t key, uint64_t context, const uint64_t* words) {
  programs.add(key, context, words);
}

XLA_FFI_DEFINE_HANDLER_SYMBOL(gemmary_call, call,
                              with_call(ffi::Ffi::Bind().Ctx<ffi::PlatformStream<void*>>()));
