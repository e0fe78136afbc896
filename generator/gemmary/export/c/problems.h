// Checks a call's operands, and restates them as the tensors that a schedule reads.

typedef enum { kFactorA, kFactorB, kMatrix, kPerRow, kPerColumn, kScalar, kIndices } Kind;

enum {
  kWritten = 1,
  kOptional = 2,
  kConjugated = 4,
  // Groups cut it, and their kernels count its 16-byte chunks in 32 bits.
  kCut = 8,
  // Its rows are stored elsewhere than they are read, so it cannot also be an input.
  kMoved = 16
};

// One of a call's arrays. An axis that it lacks has an extent of 1.
typedef struct {
  const char* name;
  Kind kind;
  int flags;
  int64_t element_size;
  const void* data;
  // Of its rows, its columns and its batch.
  int64_t extents[3], strides[3];
  // A scalar's, on the host.
  const void* value;
} Operand;

// A call, as its function states it. A comes first, and then B.
typedef struct {
  // The n is D's.
  int64_t m, n, k, batch;
  int stacks_rows, operand_count;
  const Operand* operands;
} Statement;

// Its buffer is its operand's number, counted from 1, or 0 if it is absent.
typedef struct {
  int64_t buffer, element_size, flipped, height, width;
  int64_t row_stride, column_stride, inner_stride, row_alignment, column_alignment;
} Tensor;

typedef struct {
  int64_t m, n, k, batch;
  Tensor tensors[kMostOperands];
} Problem;

static int is_empty(const Operand* operand) {
  return !(operand->extents[0] && operand->extents[1] && operand->extents[2]);
}

static int is_absent(const Operand* operand) {
  return !operand->data && (operand->flags & kOptional);
}

// It is 0 along an axis on which the operand does not move.
static int64_t stride_of(const Operand* operand, int axis) {
  return operand->extents[axis] == 1 ? 0 : operand->strides[axis];
}

static int check_side(const char* name, int64_t side) {
  if (side < 0) return refuse(kInvalidProblem, "%s is %lld.", name, (long long)side);
  if (side <= kLongestSide) return kSuccess;
  return refuse(kNotSupported, "%s is %lld, and no side may exceed %d.", name, (long long)side,
                kLongestSide);
}

static int check_sizes(const Statement* call) {
  int status = check_side("m", call->m);
  if (!status) status = check_side("n", call->n);
  if (!status) status = check_side("k", call->k);
  if (status) return status;
  if (call->batch < 1 || call->batch > kLongestSide) {
    return refuse(kInvalidProblem, "The batch, or the number of groups, is %lld. Pass 1 for one.",
                  (long long)call->batch);
  }
  // Below this, no expression of a schedule overflows.
  const double sums = (double)most(call->m, 1) * (double)most(call->n, 1) * (double)call->batch;
  if (sums * (double)most(call->k, 256) <= 9007199254740992.0) return kSuccess;
  return refuse(kNotSupported, "The call is over 2^53 multiply-adds. Split it up.");
}

// Whether no two elements meet, along the first two axes or along all three.
static int keeps_apart(const Operand* operand, int axes) {
  for (int axis = 0; axis < axes; ++axis) {
    int64_t reach = 0;
    for (int other = 0; other < axes; ++other) {
      if (other != axis && stride_of(operand, other) <= stride_of(operand, axis)) {
        reach += stride_of(operand, other) * (operand->extents[other] - 1);
      }
    }
    if (operand->extents[axis] > 1 && operand->strides[axis] <= reach) return 0;
  }
  return 1;
}

static int check_operand(const Operand* operand) {
  const char* name = operand->name;
  const int most_bits = operand->flags & kCut ? 35 : 40;
  for (int axis = 0; axis < 3; ++axis) {
    const int64_t extent = operand->extents[axis], stride = stride_of(operand, axis);
    if (extent < 0 || extent > kLongestSide) {
      return refuse(kInvalidProblem, "%s has a side of %lld.", name, (long long)extent);
    }
    if (stride < 0) return refuse(kInvalidLayout, "%s has a negative stride.", name);
    const double span = (double)stride * (double)most(extent, 1) * (double)operand->element_size;
    if (span >= (double)(INT64_C(1) << most_bits)) {
      return refuse(kNotSupported, "%s spans 2^%d bytes or more.", name, most_bits);
    }
  }
  if (is_empty(operand)) return kSuccess;
  if (!operand->data) return refuse(kInvalidProblem, "%s has no data.", name);
  if ((uintptr_t)operand->data & (uintptr_t)(operand->element_size - 1)) {
    return refuse(kMisalignedOperand, "%s's elements are not aligned to their own size.", name);
  }
  // A whole batch may read one matrix.
  if (keeps_apart(operand, operand->flags & kWritten ? 3 : 2)) return kSuccess;
  return refuse(kInvalidLayout, "%s's elements overlap one another. Check its strides.", name);
}

// The bytes from its first element to the end of its last.
static uintptr_t span_of(const Operand* operand) {
  int64_t span = 1;
  for (int axis = 0; axis < 3; ++axis) {
    span += stride_of(operand, axis) * (operand->extents[axis] - 1);
  }
  return (uintptr_t)(span * operand->element_size);
}

static int has_gaps(const Operand* operand) {
  int64_t size = operand->element_size;
  for (int axis = 0; axis < 3; ++axis) {
    size *= stride_of(operand, axis) ? operand->extents[axis] : 1;
  }
  return (uintptr_t)size < span_of(operand);
}

// Whether a result certainly overlaps another operand. Two with gaps may only interleave.
static int clashes(const Operand* result, const Operand* other) {
  if (!result->data || !other->data || is_empty(result) || is_empty(other)) return 0;
  const uintptr_t one = (uintptr_t)result->data, two = (uintptr_t)other->data;
  if (one >= two + span_of(other) || two >= one + span_of(result)) return 0;
  if (one != two) return !has_gaps(one < two ? result : other);
  // Each element of a matrix input is read before the same thread writes it.
  int is_same = result->kind == kMatrix && other->kind == kMatrix;
  for (int axis = 0; axis < 3; ++axis) is_same &= stride_of(result, axis) == stride_of(other, axis);
  return !is_same || result->element_size != other->element_size || (other->flags & kWritten) ||
         (result->flags & kMoved);
}

static int check_statement(const Statement* call) {
  const Operand *first = call->operands, *end = first + call->operand_count;
  int status = check_sizes(call);
  for (const Operand* each = first; each < end && !status; ++each) {
    if (!is_absent(each)) status = check_operand(each);
  }
  for (const Operand* result = first; result < end && !status; ++result) {
    for (const Operand* other = first; (result->flags & kWritten) && other < end; ++other) {
      if (other != result && clashes(result, other)) {
        return refuse(kInvalidProblem, "%s overlaps %s, which would change while it is read.",
                      result->name, other->name);
      }
    }
  }
  return status;
}

static int has_rows(const Operand* operand) {
  return operand->kind == kFactorA || operand->kind == kMatrix || operand->kind == kPerRow;
}

// Whether the batch's matrices lie as more rows of one.
static int is_stacked(const Statement* call) {
  if (!call->stacks_rows || call->batch == 1 || !call->m) return 0;
  for (int i = 0; i < call->operand_count; ++i) {
    const Operand* each = &call->operands[i];
    const int64_t step = has_rows(each) ? call->m * stride_of(each, 0) : 0;
    const int any_will_do = is_absent(each) || (has_rows(each) && call->m == 1);
    if (!any_will_do && stride_of(each, 2) != step) return 0;
  }
  return call->m * call->batch <= kLongestSide;
}

// The bytes, up to 16, that every line starts on; or 0 if the lines have gaps.
static int64_t alignment_of(const Operand* operand, int64_t length, int64_t step, int64_t lines,
                            int64_t pitch, int64_t batch_stride) {
  if (length > 1 && step != 1) return 0;
  const int64_t strides = ((lines > 1 ? pitch : 0) | batch_stride) * operand->element_size;
  const int64_t bits = 16 | (int64_t)((uintptr_t)operand->data % 16) | strides;
  return bits & -bits;
}

static void describe_problem(const Statement* call, Problem* problem) {
  const int stacks = is_stacked(call);
  problem->m = stacks ? call->m * call->batch : call->m;
  problem->n = call->n;
  problem->k = call->k;
  problem->batch = stacks ? 1 : call->batch;
  for (int i = 0; i < call->operand_count; ++i) {
    const Operand* each = &call->operands[i];
    Tensor* tensor = &problem->tensors[i];
    memset(tensor, 0, sizeof *tensor);
    if (is_absent(each)) continue;
    const int is_taller = stacks && has_rows(each), is_scalar = each->kind == kScalar;
    const int spans_m = is_taller || is_scalar || each->kind == kPerColumn;
    const int64_t height = spans_m ? problem->m : each->extents[0];
    const int64_t width = is_scalar || each->kind == kPerRow ? problem->n : each->extents[1];
    const int64_t down = stride_of(each, is_taller && call->m == 1 ? 2 : 0);
    const int64_t along = stride_of(each, 1), onward = stacks ? 0 : stride_of(each, 2);
    tensor->buffer = i + 1;
    tensor->element_size = each->element_size;
    tensor->flipped = (each->flags & kConjugated) != 0;
    tensor->height = height;
    tensor->width = width;
    tensor->row_stride = down;
    tensor->column_stride = along;
    tensor->inner_stride = onward;
    tensor->row_alignment = alignment_of(each, width, along, height, down, onward);
    tensor->column_alignment = alignment_of(each, height, down, width, along, onward);
  }
}

// A and B are exchanged, and every matrix is turned.
static void transpose(const Problem* problem, int tensor_count, Problem* turned) {
  turned->m = problem->n;
  turned->n = problem->m;
  turned->k = problem->k;
  turned->batch = problem->batch;
  for (int i = 0; i < tensor_count; ++i) {
    const Tensor* from = &problem->tensors[i < 2 ? 1 - i : i];
    Tensor* to = &turned->tensors[i];
    *to = *from;
    to->height = from->width;
    to->width = from->height;
    to->row_stride = from->column_stride;
    to->column_stride = from->row_stride;
    to->row_alignment = from->column_alignment;
    to->column_alignment = from->row_alignment;
  }
}
