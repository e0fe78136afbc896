// A target of XLA's FFI. A call's attributes are the Image of runtime/bind/binding.py, so the
// target only fills in its buffers' addresses and queues its launches.
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include <xla/ffi/api/ffi.h>

#pragma GCC visibility push(default)
extern "C" {
// A program's key, its context, and the words from the device's `native_function`.
void gemmary_add_program(int64_t key, uint64_t context, const uint64_t* words);
XLA_FFI_Error* gemmary_call(XLA_FFI_CallFrame* frame);
XLA_FFI_Error* gemmary_misplaced_call(XLA_FFI_CallFrame* frame);
}
#pragma GCC visibility pop

namespace {

namespace ffi = xla::ffi;
using Numbers = ffi::Span<const int64_t>;

// The loaded programs. A key is a hash of the source, so a stored executable finds its own or none.
template <class Program>
class Programs {
 public:
  void add(int64_t key, uint64_t context, const uint64_t* words) {
    Program program;
    std::memcpy(&program, words, sizeof program);
    const std::lock_guard lock(mutex_);
    known_.emplace(std::pair(key, context), program);
  }

  const Program* find(int64_t key, uint64_t context) {
    const std::lock_guard lock(mutex_);
    const auto found = known_.find({key, context});
    return found == known_.end() ? nullptr : &found->second;
  }

 private:
  std::mutex mutex_;
  std::map<std::pair<int64_t, uint64_t>, Program> known_;
};

struct Buffer {
  uint64_t start, end, is_written;
};

struct Call {
  // Its operands, its results and its workspace.
  std::vector<Buffer> buffers;
  ffi::Span<const uint8_t> parameters;
  // Each step is a program's key, or 0 to clear; its blocks or bytes; its cluster; and its place.
  Numbers steps;
  // Each hole is a buffer's number, a place, and what to add to that buffer's address.
  Numbers pointers, maps;

  Call(ffi::RemainingArgs operands, ffi::RemainingRets results, ffi::Dictionary attributes)
      : parameters(*attributes.get<ffi::Span<const uint8_t>>("parameters")),
        steps(*attributes.get<Numbers>("steps")),
        pointers(*attributes.get<Numbers>("pointers")),
        maps(*attributes.get<Numbers>("maps")) {
    for (size_t i = 0; i < operands.size(); ++i) add(*operands.get<ffi::AnyBuffer>(i), false);
    for (size_t i = 0; i < results.size(); ++i) add(**results.get<ffi::AnyBuffer>(i), true);
  }

  void add(const ffi::AnyBuffer& buffer, bool is_written) {
    const auto start = reinterpret_cast<uint64_t>(buffer.untyped_data());
    buffers.push_back({start, start + buffer.size_bytes(), is_written});
  }
};

struct alignas(64) Line {
  unsigned char bytes[64];
};

// The device's functions each return what went wrong, or nothing.
template <class Device>
std::string run(const Call& call, Device& device) {
  for (const Buffer& each : call.buffers) {
    const bool is_one_number = each.end - each.start <= 16;
    if (each.start % 16 && !is_one_number)
      return "XLA gave an array that is not aligned to 16 bytes.";
  }
  std::vector<Line> lines(call.parameters.size() / sizeof(Line));
  auto* const data = reinterpret_cast<unsigned char*>(lines.data());
  std::copy(call.parameters.begin(), call.parameters.end(), data);
  for (const int64_t* hole = call.pointers.begin(); hole < call.pointers.end(); hole += 3) {
    const uint64_t address = call.buffers[hole[0]].start + hole[2];
    std::memcpy(data + hole[1], &address, sizeof address);
  }
  std::string fault;
  for (const int64_t* hole = call.maps.begin(); hole < call.maps.end(); hole += 3) {
    fault = device.replace_address(data + hole[1], call.buffers[hole[0]].start + hole[2]);
    if (!fault.empty()) return fault;
  }
  for (const int64_t* step = call.steps.begin(); step < call.steps.end(); step += 4) {
    if (!step[0]) {
      uint64_t address;
      std::memcpy(&address, data + step[3], sizeof address);
      fault = device.clear(address, step[1]);
    } else if (const auto* program = device.find(step[0])) {
      fault = device.queue(*program, step[1], step[2], data + step[3] + sizeof(Line));
    } else {
      fault =
          "A kernel is not loaded on this device. Trace the function in this process, and keep "
          "to one kind of GPU.";
    }
    if (!fault.empty()) return fault;
  }
  return fault;
}

ffi::Error outcome(const std::string& fault) {
  return fault.empty() ? ffi::Error::Success() : ffi::Error::Internal(fault);
}

template <class Binding>
auto with_call(Binding binding) {
  return std::move(binding).RemainingArgs().RemainingRets().Attrs();
}

ffi::Error refuse(ffi::RemainingArgs, ffi::RemainingRets, ffi::Dictionary) {
  return outcome(
      "The arrays are not where the device reads them. The emulator takes arrays on the CPU, and "
      "cuda takes arrays on a GPU.");
}

}  // namespace

XLA_FFI_DEFINE_HANDLER_SYMBOL(gemmary_misplaced_call, refuse, with_call(ffi::Ffi::Bind()));
