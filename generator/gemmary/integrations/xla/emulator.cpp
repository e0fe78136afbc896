// XLA's target for the emulator, which runs each launch before it returns.
#include "target.h"

namespace {

struct Program {
  const char* (*entry_point)(const uint64_t* request);
  uint64_t parameter_bytes, threads, shared_bytes, seed, timeout_seconds, checks_banks;
};

Programs<Program> programs;
// A compiled kernel keeps the machine's state in globals.
std::mutex machine;

struct Emulator {
  const std::vector<Buffer>& regions;

  const Program* find(int64_t key) { return programs.find(key, 0); }

  std::string replace_address(void* map, uint64_t address) {
    std::memcpy(map, &address, sizeof address);
    return address % 16 ? "The driver would refuse a tensor map's address." : "";
  }

  std::string clear(uint64_t address, int64_t size) {
    std::memset(reinterpret_cast<void*>(address), 0, size);
    return "";
  }

  std::string queue(Program program, uint64_t blocks, uint64_t cluster_blocks, void* parameters) {
    // The fields of Request, in csrc_templates/emulator/machine/state.h.
    const uint64_t request[] = {uint64_t(parameters),
                                uint64_t(regions.data()),
                                program.parameter_bytes,
                                regions.size(),
                                blocks,
                                cluster_blocks,
                                program.threads,
                                program.shared_bytes,
                                program.seed,
                                program.timeout_seconds,
                                program.checks_banks};
    const std::lock_guard lock(machine);
    const char* fault = program.entry_point(request);
    return fault ? fault : "";
  }
};

ffi::Error call(ffi::RemainingArgs operands, ffi::RemainingRets results,
                ffi::Dictionary attributes) {
  const Call call(operands, results, attributes);
  Emulator emulator{call.buffers};
  return outcome(run(call, emulator));
}

}  // namespace

void gemmary_add_program(int64_t key, uint64_t context, const uint64_t* words) {
  programs.add(key, context, words);
}

XLA_FFI_DEFINE_HANDLER_SYMBOL(gemmary_call, call, with_call(ffi::Ffi::Bind()));
