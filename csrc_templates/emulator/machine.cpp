// Runs a launch: cluster after cluster, and within each, one thread at a time until it must wait.
#include <numeric>

#include "emulator/machine/async_copy.h"
#include "emulator/machine/counter.h"
#include "emulator/machine/matrix_copy.h"
#include "emulator/machine/mma.h"
#include "emulator/machine/tma.h"
#include "emulator/machine/wgmma.h"

namespace gemmary::machine {

static void thread_main() {
  try {
    run_kernel(cluster->parameters);
    retire_thread();
  } catch (const Fault& caught) {
    cluster->fault = caught.message;
  } catch (const std::bad_alloc&) {
    cluster->fault = "out of memory";
  }
  running->fiber.switch_to(cluster->scheduler);
}

static void populate(uint64_t first_block, const Stacks& stacks) {
  const Request& request = cluster->request;
  cluster->blocks.resize(request.cluster_blocks);
  for (Block& block : cluster->blocks) {
    block.index = first_block++;
    block.shared.assign(request.shared_bytes, kPoison);
    block.writers.resize(request.shared_bytes / 4 + 1);
    block.threads.resize(request.threads);
    block.warps.resize(request.threads / 32);
    // An even shuffle keeps everyone in step. Races need whole blocks and warps to lag far behind.
    const int block_lag = cluster->random() % 12;
    uint64_t slowness = 1;
    for (Thread& thread : block.threads) {
      if (request.seed && block.live_threads % 32 == 0) {
        slowness = uint64_t(64) << (block_lag + cluster->random() % 8);
      }
      thread.slowness = slowness;
      const int stack = cluster->live_threads++;
      thread.block = &block;
      thread.index = block.live_threads++;
      thread.fiber.prepare(stacks.bottom(stack), stacks.size(stack), thread_main);
      make_ready(&thread);
    }
  }
}

// A thread that waits for more than its own warp, if there is one.
static Thread* most_stuck_thread() {
  Thread* stuck = nullptr;
  for (Block& block : cluster->blocks) {
    for (Thread& thread : block.threads) {
      if (thread.exited) continue;
      stuck = &thread;
      if (thread.awaits != block.warps[thread.index / 32].meeting) return stuck;
    }
  }
  return stuck;
}

[[noreturn]] static void report_deadlock() {
  running = most_stuck_thread();
  fault("deadlock: it waits at %s, and none of the %d threads left can run", running->awaits,
        cluster->live_threads);
}

static void run_cluster() {
  auto& ready = cluster->ready;
  while (cluster->live_threads) {
    if (ready.empty()) {
      if (!finish_one_box_load()) report_deadlock();
      continue;
    }
    cluster->clock = std::max(cluster->clock, ready.top().first);
    running = ready.top().second;
    ready.pop();
    cluster->scheduler.switch_to(running->fiber);
    if (!cluster->fault.empty()) throw Fault{cluster->fault};
  }
}

static void launch(const Request& request) {
  struct alignas(128) {
    char bytes[8192];
  } parameters;
  if (request.parameter_bytes > sizeof parameters || request.threads % 32 ||
      request.threads > 1024 || request.cluster_blocks > 8 ||
      request.blocks % request.cluster_blocks) {
    throw Fault{"the driver would refuse this launch's shape"};
  }
  memcpy(&parameters, request.parameters, request.parameter_bytes);

  std::mt19937_64 random(request.seed);
  std::vector<unsigned> order(request.blocks / request.cluster_blocks);
  std::iota(order.begin(), order.end(), 0);
  if (request.seed) std::shuffle(order.begin(), order.end(), random);

  const Stacks stacks(request.cluster_blocks * request.threads);
  const auto deadline =
      std::chrono::steady_clock::now() + std::chrono::seconds(request.timeout_seconds);
  for (const unsigned index : order) {
    Cluster resident{request, &parameters, random, deadline};
    cluster = &resident;
    populate(index * request.cluster_blocks, stacks);
    run_cluster();
  }
}

// Returns null, or what went wrong.
extern "C" __attribute__((visibility("default"))) const char* gemmary_launch(
    const Request* request) {
  static std::string message;
  try {
    mistake.clear();
    launch(*request);
    return mistake.empty() ? nullptr : mistake.c_str();
  } catch (const Fault& caught) {
    message = caught.message;
  } catch (const std::bad_alloc&) {
    message = "out of memory";
  }
  return message.c_str();
}

}  // namespace gemmary::machine
