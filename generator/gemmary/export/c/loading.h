// Loads, into the current context, the programs that were chosen for its kind of card.
#include <stdlib.h>

enum { kLargestCluster = 8 };

typedef struct {
  // The kind of card that it is for.
  int card;
  const char* name;
  const uint64_t* cubin;
  int threads, shared_bytes;
  int dependent_launch, persistent, has_clusters;
} Program;

// Ten times a major version plus a minor one, and the kind of card that has it.
typedef struct {
  int capability, card;
} Capability;

typedef struct {
  void* module;
  Function function;
  // How many of its blocks the card holds at once, by the size of a cluster.
  int64_t resident_blocks[kLargestCluster + 1];
} Loaded;

typedef struct {
  void* context;
  int card, capability, multiprocessors, shared_bytes;
  Loaded* programs;
  int program_count;
} Library;

static void count_resident_blocks(const Library* library, const Program* program, Loaded* loaded) {
  Function function = loaded->function;
  function.is_dependent = 0;
  for (int64_t size = 1; size <= kLargestCluster; ++size) {
    int64_t clusters = library->multiprocessors / size;
    if (size > 2 && program->has_clusters) {
      Grid grid;
      int fitting = 0;
      configure(&grid, function, clusters * size, size, NULL);
      // A size that the driver refuses is one with which the program is never launched.
      if (!cuOccupancyMaxActiveClusters(&fitting, function.handle, &grid.config)) {
        clusters = least(clusters, fitting);
      }
    }
    loaded->resident_blocks[size] = most(1, clusters) * size;
  }
}

// Returns the driver's result.
static int load_program(const Library* library, const Program* program, Loaded* loaded) {
  Function* function = &loaded->function;
  function->threads = program->threads;
  function->is_dependent = program->dependent_launch && library->capability >= 90;
  // Asking for over half of shared memory keeps blocks that start early one to a multiprocessor.
  const int spreads = function->is_dependent && program->persistent;
  function->shared_bytes =
      most(spreads ? library->shared_bytes / 2 + 1024 : 0, program->shared_bytes);

  int error = cuModuleLoadData(&loaded->module, program->cubin);
  if (!error) error = cuModuleGetFunction(&function->handle, loaded->module, program->name);
  if (!error) {
    const int bytes = (int)function->shared_bytes;
    error = cuFuncSetAttribute(function->handle, kMostDynamicSharedBytes, bytes);
  }
  if (!error && function->is_dependent && !spreads) {
    error = cuFuncSetAttribute(function->handle, kPreferredCarveout, 100);
  }
  if (!error) count_resident_blocks(library, program, loaded);
  return error;
}

static int read_card(Library* library) {
  int device = 0, major = 0, minor = 0;
  if (cuCtxGetCurrent(&library->context) || !library->context) {
    return refuse(kDeviceError, "No CUDA context is current. Call cudaSetDevice or set one.");
  }
  int error = cuCtxGetDevice(&device);
  if (!error) error = cuDeviceGetAttribute(&major, kMajor, device);
  if (!error) error = cuDeviceGetAttribute(&minor, kMinor, device);
  if (!error) error = cuDeviceGetAttribute(&library->multiprocessors, kMultiprocessors, device);
  if (!error) error = cuDeviceGetAttribute(&library->shared_bytes, kMostSharedBytes, device);
  library->capability = 10 * major + minor;
  return status_of(error);
}

// Each list ends with an entry of zeros.
static int load_programs(Library* library, const Capability* capabilities,
                         const Program* programs) {
  int status = read_card(library);
  if (status) return status;
  while (capabilities->capability && capabilities->capability != library->capability) {
    ++capabilities;
  }
  if (!capabilities->capability) {
    return refuse(kArchMismatch, "No kernel here runs on sm_%d. Build for it, and export again.",
                  library->capability);
  }
  library->card = capabilities->card;
  int count = 0;
  while (programs[count].name) ++count;
  library->programs = (Loaded*)calloc((size_t)count, sizeof(Loaded));
  if (!library->programs) return refuse(kDeviceError, "The host is out of memory.");
  library->program_count = count;
  for (int i = 0; i < count && !status; ++i) {
    if (programs[i].card == library->card) {
      status = status_of(load_program(library, &programs[i], &library->programs[i]));
    }
  }
  return status;
}

static void unload_programs(Library* library) {
  if (library->program_count && !cuCtxPushCurrent_v2(library->context)) {
    for (int i = 0; i < library->program_count; ++i) {
      if (library->programs[i].module) cuModuleUnload(library->programs[i].module);
    }
    cuCtxPopCurrent_v2(&library->context);
  }
  free(library->programs);
}
