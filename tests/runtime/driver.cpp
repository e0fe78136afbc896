// A stand-in for libcuda.so.1: one Ampere card, with the host's memory, that runs no kernel.
// It prints the calls that tests ask about. DRIVER_VERSION and POOLS are given to the compiler.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>

namespace {

constexpr int kInvalidValue = 1, kInvalidImage = 200, kNotSupported = 801;

int note(const char* call) {
  std::printf("%s\n", call);
  return std::fflush(stdout);
}

int succeed() { return 0; }

template <class T, long Value>
int give(T* result) {
  *result = Value;
  return 0;
}

int get_attribute(int* value, int attribute) {
  // Multiprocessors, the capability's two digits, shared memory, and memory pools.
  static std::map<int, int> attributes = {{16, 16}, {75, 8}, {76, 0}, {97, 163840}, {115, POOLS}};
  *value = attributes[attribute];
  return 0;
}

int get_name(char* name) {
  std::strcpy(name, "Stand-in");
  return 0;
}

int get_error_string(int, const char** text) {
  *text = "the stand-in refused";
  return 0;
}

int load_module(long* module, const unsigned char* cubin) {
  // Byte 8 is the version of the cubin's ABI, which CUDA 13 raised.
  *module = 1;
  return DRIVER_VERSION < 12000 || (DRIVER_VERSION < 13000 && cubin[8] >= 8) ? kInvalidImage : 0;
}

int allocate(void** address, size_t size) {
  *address = std::aligned_alloc(256, (size + 255) / 256 * 256);
  return note("allocate");
}

int allocate_async(void** address, size_t size) {
  return POOLS ? allocate(address, size) : kNotSupported;
}

int copy(void* to, const void* from, size_t size) {
  std::memcpy(to, from, size);
  return 0;
}

// Stream 7 is being captured.
int is_capturing(long stream, int* status) {
  *status = stream == 7;
  return 0;
}

int launch() { return note("launch"); }
int synchronize() { return note("synchronize"); }
int free_now() { return note("free"); }
int free_async() { return note("free in order"); }

const std::map<std::string, void*> kFunctions = {
    {"cuCtxGetCurrent", (void*)give<long, 0>},
    {"cuDeviceGet", (void*)give<int, 0>},
    {"cuDeviceGetAttribute", (void*)get_attribute},
    {"cuDeviceGetName", (void*)get_name},
    {"cuDevicePrimaryCtxRetain", (void*)give<long, 0>},
    {"cuDriverGetVersion", (void*)give<int, DRIVER_VERSION>},
    {"cuGetErrorString", (void*)get_error_string},
    {"cuLaunchKernelEx", (void*)launch},
    {"cuMemAlloc", (void*)allocate},
    {"cuMemAllocAsync", (void*)allocate_async},
    {"cuMemFree", (void*)free_now},
    {"cuMemFreeAsync", (void*)free_async},
    {"cuMemcpyAsync", (void*)copy},
    {"cuModuleLoadData", (void*)load_module},
    {"cuStreamIsCapturing", (void*)is_capturing},
    {"cuStreamSynchronize", (void*)synchronize},
};

}  // namespace

// Like a real driver, it has no function of a later release than its own.
extern "C" int cuGetProcAddress_v2(const char* name, void** function, int version) {
  *function = nullptr;
  if (version > DRIVER_VERSION) return kInvalidValue;
  if (std::getenv("LIST_FUNCTIONS")) note(name);
  *function = kFunctions.count(name) ? kFunctions.at(name) : (void*)succeed;
  return 0;
}
