// What a schedule's function works with. It is called twice: to find the size of its workspace and
// any refusal, and then to queue its launches. So a call that is refused has launched nothing.

enum { kMapAlignment = 64 };
// As a buffer.
static const int64_t kWorkspace = -1;

typedef struct {
  const Library* library;
  const Statement* call;
  const Problem* problem;
  int64_t slices, row_tiles, resident_clusters, workspace_size;
  void *workspace, *stream;
  // Null until it queues. It is null again once the driver has failed, which ends the launches.
  unsigned char* parameters;
  int status;
} Run;

static inline void check(Run* run, int error) {
  if (error && !run->status) run->status = status_of(error);
  if (error) run->parameters = NULL;
}

static inline uint64_t address_of(const Run* run, int64_t buffer, int64_t offset) {
  if (!buffer) return 0;
  const void* start = buffer == kWorkspace ? run->workspace : run->call->operands[buffer - 1].data;
  return (uint64_t)(uintptr_t)start + (uint64_t)offset;
}

static inline void put_32(unsigned char* at, int64_t value) {
  const uint32_t word = (uint32_t)value;
  memcpy(at, &word, sizeof word);
}

static inline void put_64(unsigned char* at, int64_t value) { memcpy(at, &value, sizeof value); }

static inline void put_pointer(const Run* run, unsigned char* at, int64_t buffer, int64_t offset) {
  put_64(at, (int64_t)address_of(run, buffer, offset));
}

static inline void put_scalar(unsigned char* at, const Operand* operand) {
  if (!operand->data) memcpy(at, operand->value, (size_t)operand->element_size);
}

// The geometry is four extents, three strides in bytes, and the four sides of a box.
static inline void put_tensor_map(Run* run, unsigned char* at, int64_t buffer, int64_t offset,
                                  int size, int rounds_to_tf32, const int64_t* geometry) {
  const uint32_t steps[4] = {1, 1, 1, 1};
  uint32_t box[4];
  for (int axis = 0; axis < 4; ++axis) box[axis] = (uint32_t)geometry[7 + axis];
  // The values of CUtensorMapDataType and CUtensorMapSwizzle.
  const int64_t row_bytes = geometry[7] * size;
  const int element = rounds_to_tf32 ? 11 : size == 8 ? 8 : size / 2;
  const int swizzle = row_bytes == 128 ? 3 : row_bytes == 64 ? 2 : row_bytes == 32;
  const uint64_t* extents = (const uint64_t*)geometry;
  void* address = (void*)(uintptr_t)address_of(run, buffer, offset);
  // With no interleave, L2 lines of 128 bytes, and zeros past the edges.
  check(run, cuTensorMapEncodeTiled(at, element, 4, address, extents, extents + 4, box, steps, 0,
                                    swizzle, 2, 0));
}

static inline void queue_launch(Run* run, int program, int64_t blocks, int64_t cluster_blocks,
                                int64_t fits_device) {
  const Loaded* loaded = &run->library->programs[program];
  if (!run->parameters) return;
  if (fits_device) blocks = least(blocks, loaded->resident_blocks[cluster_blocks]);
  check(run, launch(loaded->function, blocks, cluster_blocks, run->parameters, run->stream));
}

static inline void queue_clear(Run* run, int64_t offset, int64_t size) {
  if (!run->parameters) return;
  check(run, cuMemsetD8Async(address_of(run, kWorkspace, offset), 0, (size_t)size, run->stream));
}
