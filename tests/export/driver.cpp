// A stand-in for libcuda.so.1: an H100, or an A100 if STAND_IN_MAJOR is 8, with the host's
// memory. It is built on the real cuda.h, so a caller's own declarations must agree with that.
//
// With STAND_IN_COMPILER set, it runs each kernel on the emulator. That command takes a program's
// name, and prints its bytes of parameters and the path of its shared library. Otherwise a cubin
// is the text of that number, and each launch is only noted.
#include <cuda.h>
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <vector>

namespace {

struct Kernel {
  std::string name;
  uint64_t parameter_bytes;
  std::map<int, int> attributes;
  const char* (*entry_point)(const uint64_t* request);
};

const auto kPrimary = reinterpret_cast<CUcontext>(0x10);
thread_local std::vector<CUcontext> contexts;
thread_local std::string notes;
// Each allocation's first byte, its end, and that it may be written.
std::vector<uint64_t> regions;

bool is_current() { return !contexts.empty() && contexts.back() == kPrimary; }

void note(uint64_t number) { notes += " " + std::to_string(number); }

CUresult run(Kernel& kernel, const CUlaunchConfig& config, uint64_t cluster, void* parameters) {
  if (!kernel.entry_point) {
    char path[4096];
    FILE* said = popen((std::getenv("STAND_IN_COMPILER") + (" " + kernel.name)).c_str(), "r");
    const bool is_compiled =
        std::fscanf(said, "%lu %4095[^\n]", &kernel.parameter_bytes, path) == 2;
    if (pclose(said) || !is_compiled) return CUDA_ERROR_INVALID_IMAGE;
    void* entry_point = dlsym(dlopen(path, RTLD_NOW), "gemmary_launch");
    kernel.entry_point = reinterpret_cast<decltype(kernel.entry_point)>(entry_point);
  }
  const uint64_t request[] = {uint64_t(parameters),
                              uint64_t(regions.data()),
                              kernel.parameter_bytes,
                              regions.size() / 3,
                              config.gridDimX,
                              cluster,
                              config.blockDimX,
                              config.sharedMemBytes,
                              1,
                              600,
                              0};
  const char* fault = kernel.entry_point(request);
  if (fault) std::fprintf(stderr, "%s\n", fault);
  return fault ? CUDA_ERROR_LAUNCH_FAILED : CUDA_SUCCESS;
}

CUresult succeed() { return CUDA_SUCCESS; }

}  // namespace

// What this thread has queued since it last asked, a line for each.
extern "C" const char* take_notes() {
  thread_local std::string taken;
  taken = notes;
  notes.clear();
  return taken.c_str();
}

CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
CUresult cuDriverGetVersion(int* version) { return *version = 13000, CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice* device, int) { return *device = 0, CUDA_SUCCESS; }
CUresult cuCtxGetDevice(CUdevice* device) { return *device = 0, CUDA_SUCCESS; }
CUresult cuCtxPushCurrent(CUcontext context) { return contexts.push_back(context), CUDA_SUCCESS; }
CUresult cuCtxSetCurrent(CUcontext context) { return contexts = {context}, CUDA_SUCCESS; }
CUresult cuStreamSynchronize(CUstream) { return CUDA_SUCCESS; }
CUresult cuMemFree(CUdeviceptr) { return CUDA_SUCCESS; }
CUresult cuModuleUnload(CUmodule) { return CUDA_SUCCESS; }

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) {
  return *context = kPrimary, CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return *context = contexts.empty() ? nullptr : contexts.back(), CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  cuCtxGetCurrent(context);
  return contexts.pop_back(), CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream* stream, unsigned) { return *stream = CUstream(14), CUDA_SUCCESS; }
CUresult cuStreamGetCtx(CUstream, CUcontext* context) { return *context = kPrimary, CUDA_SUCCESS; }

CUresult cuStreamIsCapturing(CUstream, CUstreamCaptureStatus* status) {
  return *status = CU_STREAM_CAPTURE_STATUS_NONE, CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult, const char** text) {
  return *text = "the stand-in refused", CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char* name, int, CUdevice) {
  return std::strcpy(name, "NVIDIA H100 80GB HBM3"), CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  const int major = std::getenv("STAND_IN_MAJOR") ? std::atoi(std::getenv("STAND_IN_MAJOR")) : 9;
  const bool is_hopper = major == 9;
  std::map<int, int> values = {
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, is_hopper ? 132 : 108},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, major},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, (is_hopper ? 227 : 163) * 1024}};
  return *value = values[attribute], CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void* ordinal, CUpointer_attribute, CUdeviceptr) {
  return *static_cast<int*>(ordinal) = 0, CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  *address = CUdeviceptr(std::aligned_alloc(256, (size + 255) / 256 * 256));
  regions.insert(regions.end(), {*address, *address + size, 1});
  return size ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t size) {
  return std::memcpy(reinterpret_cast<void*>(to), from, size), CUDA_SUCCESS;
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t size) {
  return std::memcpy(to, reinterpret_cast<void*>(from), size), CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule* module, const void* cubin) {
  return *module = CUmodule(std::atol(static_cast<const char*>(cubin)) + 1), CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return *function = CUfunction(new Kernel{name, uint64_t(module) - 1}), CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  return reinterpret_cast<Kernel*>(function)->attributes[attribute] = value, CUDA_SUCCESS;
}

CUresult cuOccupancyMaxActiveClusters(int* clusters, CUfunction, const CUlaunchConfig* config) {
  return *clusters = 120 / config->attrs[0].value.clusterDim.x, CUDA_SUCCESS;
}

CUresult cuTensorMapReplaceAddress(CUtensorMap* map, void* address) {
  if (uint64_t(map) % 64 || uint64_t(address) % 16) return CUDA_ERROR_INVALID_VALUE;
  std::memcpy(map, &address, sizeof address);
  return is_current() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

// In the emulator's form, and then all that it leaves out.
CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank,
                                void* address, const cuuint64_t* extents, const cuuint64_t* strides,
                                const cuuint32_t* box, const cuuint32_t* steps,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  const uint64_t size = type == CU_TENSOR_MAP_DATA_TYPE_UINT8     ? 1
                        : type == CU_TENSOR_MAP_DATA_TYPE_UINT16  ? 2
                        : type == CU_TENSOR_MAP_DATA_TYPE_FLOAT64 ? 8
                                                                  : 4;
  const uint64_t words[12] = {0,          size,       extents[0],
                              extents[1], extents[2], extents[3],
                              strides[0], strides[1], strides[2],
                              box[0],     box[1],     type == CU_TENSOR_MAP_DATA_TYPE_TFLOAT32};
  const uint32_t rest[8] = {
      type,    rank,      box[2] * box[3], steps[0] * steps[1] * steps[2] * steps[3],
      swizzle, promotion, interleave,      fill};
  std::memcpy(map, words, sizeof words);
  std::memcpy(reinterpret_cast<char*>(map) + sizeof words, rest, sizeof rest);
  return cuTensorMapReplaceAddress(map, address);
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t size, CUstream stream) {
  if (std::getenv("STAND_IN_COMPILER")) std::memset(reinterpret_cast<void*>(address), value, size);
  notes += "clear";
  for (const uint64_t each : {uint64_t(address), uint64_t(value), size, uint64_t(stream)})
    note(each);
  return notes += "\n", CUDA_SUCCESS;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** parameters,
                          void**) {
  Kernel& kernel = *reinterpret_cast<Kernel*>(function);
  if (!is_current()) return CUDA_ERROR_INVALID_CONTEXT;
  // This stream is gone, and the next one takes work without a note.
  if (uint64_t(config->hStream) == 13) return CUDA_ERROR_INVALID_HANDLE;
  if (uint64_t(config->hStream) == 14) return CUDA_SUCCESS;
  uint64_t cluster = 1, is_early = 0;
  for (unsigned i = 0; i < config->numAttrs; ++i) {
    const auto& [id, pad, value] = config->attrs[i];
    if (id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) {
      cluster = value.clusterDim.x * value.clusterDim.y * value.clusterDim.z;
    } else if (id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION) {
      is_early = value.programmaticStreamSerializationAllowed;
    }
  }
  if (std::getenv("STAND_IN_COMPILER")) return run(kernel, *config, cluster, *parameters);
  notes += kernel.name;
  for (const uint64_t each :
       {config->gridDimX, config->gridDimY, config->gridDimZ, config->blockDimX, config->blockDimY,
        config->blockDimZ, config->sharedMemBytes}) {
    note(each);
  }
  for (const uint64_t each : {cluster, is_early, uint64_t(config->hStream)}) note(each);
  for (const auto& [attribute, value] : kernel.attributes) note(attribute), note(value);
  for (uint64_t i = 0; i < kernel.parameter_bytes / 4; ++i) {
    note(static_cast<const uint32_t*>(*parameters)[i]);
  }
  return notes += "\n", CUDA_SUCCESS;
}

// cuda-bindings finds every function through this one.
CUresult cuGetProcAddress(const char* name, void** function, int, cuuint64_t,
                          CUdriverProcAddressQueryResult* found) {
  if (found) *found = CU_GET_PROC_ADDRESS_SUCCESS;
  void* self = dlopen("libcuda.so.1", RTLD_NOW);
  *function = dlsym(self, (name + std::string("_v2")).c_str());
  if (!*function) *function = dlsym(self, name);
  if (!*function) *function = reinterpret_cast<void*>(succeed);
  return CUDA_SUCCESS;
}
