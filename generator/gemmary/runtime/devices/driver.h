// Launches from C99 or C++, by the same driver calls as Python makes. The driver's functions are
// declared here, so that no CUDA toolkit is needed.
#include <stddef.h>
#include <stdint.h>
#include <string.h>

// CUlaunchAttribute and CUlaunchConfig.
typedef struct {
  int id;
  union {
    unsigned numbers[3];
    uint64_t room[8];
  } value;
} LaunchAttribute;

typedef struct {
  unsigned grid[3], block[3], shared_bytes;
  void* stream;
  LaunchAttribute* attributes;
  unsigned attribute_count;
} LaunchConfig;

enum { kClusterDimension = 4, kProgrammaticSerialization = 6 };
enum { kMostDynamicSharedBytes = 8, kPreferredCarveout = 9 };
enum { kMultiprocessors = 16, kMajor = 75, kMinor = 76, kMostSharedBytes = 97 };

#ifdef __cplusplus
extern "C" {
#endif
int cuCtxGetCurrent(void** context);
int cuCtxGetDevice(int* device);
int cuCtxPopCurrent_v2(void** context);
int cuCtxPushCurrent_v2(void* context);
int cuDeviceGetAttribute(int* value, int attribute, int device);
int cuFuncSetAttribute(void* function, int attribute, int value);
int cuGetErrorString(int error, const char** text);
int cuLaunchKernelEx(const LaunchConfig* config, void* function, void** parameters, void** extra);
int cuMemsetD8Async(uint64_t address, unsigned char value, size_t size, void* stream);
int cuModuleGetFunction(void** function, void* module, const char* name);
int cuModuleLoadData(void** module, const void* cubin);
int cuModuleUnload(void* module);
int cuOccupancyMaxActiveClusters(int* clusters, void* function, const LaunchConfig* config);
int cuTensorMapEncodeTiled(void* map, int element, uint32_t rank, void* address,
                           const uint64_t* extents, const uint64_t* byte_strides,
                           const uint32_t* box, const uint32_t* steps, int interleave, int swizzle,
                           int promotion, int fill);
int cuTensorMapReplaceAddress(void* map, void* address);
#ifdef __cplusplus
}
#endif

// A loaded program.
typedef struct {
  void* handle;
  int64_t threads, shared_bytes;
  // Whether it waits for the kernel before it by itself, and so may start early.
  int64_t is_dependent;
} Function;

// A configuration, with the attributes that it points to.
typedef struct {
  LaunchConfig config;
  LaunchAttribute attributes[2];
} Grid;

static inline void configure(Grid* grid, Function function, int64_t blocks, int64_t cluster_blocks,
                             void* stream) {
  LaunchConfig* config = &grid->config;
  memset(grid, 0, sizeof *grid);
  for (int axis = 0; axis < 3; ++axis) {
    config->grid[axis] = axis ? 1 : (unsigned)blocks;
    config->block[axis] = axis ? 1 : (unsigned)function.threads;
  }
  config->shared_bytes = (unsigned)function.shared_bytes;
  config->stream = stream;
  config->attributes = grid->attributes;
  if (function.is_dependent) {
    LaunchAttribute* attribute = &grid->attributes[config->attribute_count++];
    attribute->id = kProgrammaticSerialization;
    attribute->value.numbers[0] = 1;
  }
  if (cluster_blocks > 1) {
    LaunchAttribute* attribute = &grid->attributes[config->attribute_count++];
    attribute->id = kClusterDimension;
    attribute->value.numbers[0] = (unsigned)cluster_blocks;
    attribute->value.numbers[1] = attribute->value.numbers[2] = 1;
  }
}

// Returns the driver's result.
static inline int launch(Function function, int64_t blocks, int64_t cluster_blocks,
                         void* parameters, void* stream) {
  Grid grid;
  configure(&grid, function, blocks, cluster_blocks, stream);
  return cuLaunchKernelEx(&grid.config, function.handle, &parameters, NULL);
}

static inline const char* driver_message(int error) {
  const char* text = NULL;
  cuGetErrorString(error, &text);
  return text ? text : "unknown error";
}
