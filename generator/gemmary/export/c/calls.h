// Takes a call to the choice that was made for the nearest problem, and runs that one's schedule.

typedef struct {
  // Both give a status: whether it takes the layouts, and whether it ran.
  int (*takes)(const Run* run);
  int (*schedule)(Run* run);
  int64_t tile_depth, cluster_blocks, resident_blocks;
  // Of the multiprocessors, which its clusters may not all cover.
  double usable_share;
} Kernel;

// How to compute one problem on one kind of card. A list of them ends with one that has no kernel.
typedef struct {
  const Kernel* kernel;
  int card;
  double m, n, k, batch;
  int a_is_row_major, b_is_row_major;
  int transposed;
  int64_t slices, row_tiles;
} Choice;

// A double's bits rise like its logarithm, by 2^52 for each doubling.
static int64_t ratio_between(double chosen_for, int64_t size) {
  const double sizes[2] = {chosen_for, (double)most(size, 1)};
  int64_t bits[2];
  memcpy(bits, sizes, sizeof bits);
  return magnitude(bits[0] - bits[1]);
}

// Another layout counts for as much as a size that is four times another.
static int64_t distance_between(const Choice* choice, const Problem* problem) {
  const int64_t layouts = (choice->a_is_row_major != (problem->tensors[0].row_alignment != 0)) +
                          (choice->b_is_row_major != (problem->tensors[1].row_alignment != 0));
  return ratio_between(choice->m, problem->m) + ratio_between(choice->n, problem->n) +
         ratio_between(choice->k, problem->k) + ratio_between(choice->batch, problem->batch) +
         (layouts << 53);
}

// `problems` are the call's and its transpose.
static const Choice* nearest_choice(Run* run, const Choice* choices, const Problem* problems) {
  const Choice* nearest = NULL;
  int64_t shortest = INT64_MAX;
  for (const Choice* each = choices; each->kernel; ++each) {
    const int64_t distance = distance_between(each, problems);
    if (each->card != run->library->card || distance >= shortest) continue;
    run->problem = &problems[each->transposed];
    if ((run->status = each->kernel->takes(run))) continue;
    nearest = each;
    shortest = distance;
  }
  if (nearest) return nearest;
  if (!run->status) {
    run->status = refuse(kArchMismatch, "This operation has no kernel that sm_%d can run.",
                         run->library->capability);
  }
  return NULL;
}

// Gives the run the choice's ways of cutting the problem, as far as they suit this one.
static void adopt(Run* run, const Choice* choice, const Problem* problem) {
  const Kernel* kernel = choice->kernel;
  const double m = (double)problem->m, n = (double)problem->n, batch = (double)problem->batch;
  const int is_same = m == choice->m && n == choice->n && batch == choice->batch;
  // A larger D fills the card without slices of K. No slices at all stands for even shares.
  const int is_larger = choice->slices && m * n * batch > 2 * choice->m * choice->n * choice->batch;
  const int64_t steps = most(1, ceil_div(problem->k, kernel->tile_depth));
  const int64_t blocks = kernel->resident_blocks * run->library->multiprocessors;
  const int64_t usable = (int64_t)((double)blocks * kernel->usable_share);
  run->slices = is_larger || !problem->m || !problem->n ? 1 : least(choice->slices, steps);
  run->row_tiles = is_same ? choice->row_tiles : 0;
  run->resident_clusters = most(1, usable / kernel->cluster_blocks);
}

// What a caller gives besides the arguments. With a place for the size, nothing is launched.
typedef struct {
  const Library* library;
  size_t* needed_size;
  void* workspace;
  size_t workspace_size;
  void* stream;
} Request;

static int check_workspace(const Request* request, const Run* run) {
  const Operand workspace = {
      "The workspace", kIndices, kWritten, 1, request->workspace, {1, run->workspace_size, 1},
      {0, 1, 0},       NULL};
  const size_t size = request->workspace ? request->workspace_size : 0;
  if (!run->workspace_size) return kSuccess;
  if (size < (size_t)run->workspace_size) {
    return refuse(kWorkspaceTooSmall, "The workspace has %zu bytes, but this call needs %lld.",
                  size, (long long)run->workspace_size);
  }
  if ((uintptr_t)request->workspace % 16) {
    return refuse(kMisalignedOperand, "The workspace must start on a multiple of 16 bytes.");
  }
  for (int i = 0; i < run->call->operand_count; ++i) {
    const Operand* operand = &run->call->operands[i];
    if (clashes(&workspace, operand)) {
      return refuse(kInvalidProblem, "The workspace overlaps %s.", operand->name);
    }
  }
  return kSuccess;
}

// In the library's context, whichever is the thread's.
static int queue(Run* run, const Kernel* kernel) {
  unsigned char room[(int)kMostParameterBytes + kMapAlignment];
  void* current = NULL;
  cuCtxGetCurrent(&current);
  const int is_current = current == run->library->context;
  const int error = is_current ? 0 : cuCtxPushCurrent_v2(run->library->context);
  if (error) return status_of(error);
  run->parameters = room + -(uintptr_t)room % kMapAlignment;
  kernel->schedule(run);
  run->parameters = NULL;
  if (!is_current) cuCtxPopCurrent_v2(&current);
  return run->status;
}

static int serve(const Request* request, const Statement* call, const Choice* choices) {
  Problem problems[2];
  Run run = {request->library, call, NULL, 0, 0, 0, 0, request->workspace,
             request->stream,  NULL, 0};
  int status = check_statement(call);
  if (status) return status;
  describe_problem(call, &problems[0]);
  transpose(&problems[0], call->operand_count, &problems[1]);
  const Choice* choice = nearest_choice(&run, choices, problems);
  if (!choice) return run.status;
  run.status = kSuccess;
  run.problem = &problems[choice->transposed];
  adopt(&run, choice, &problems[0]);
  if ((status = choice->kernel->schedule(&run))) return status;
  if (request->needed_size) {
    *request->needed_size = (size_t)run.workspace_size;
    return kSuccess;
  }
  if ((status = check_workspace(request, &run))) return status;
  return queue(&run, choice->kernel);
}
