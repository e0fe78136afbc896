// The state of the one cluster that is running. No two are ever resident together, which is the
// least that a GPU promises.
#pragma once

#include <chrono>
#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <map>
#include <queue>
#include <random>
#include <string>
#include <tuple>
#include <vector>

#include "emulator/machine.h"
#include "emulator/machine/fiber.h"

namespace gemmary::machine {

// Region and Request are shared with Python, and with the bundles that carry this file.
struct Region {
  uint64_t begin, end, writable;
};

struct Request {
  const void* parameters;
  const Region* regions;
  uint64_t parameter_bytes, region_count;
  uint64_t blocks, cluster_blocks, threads, shared_bytes;
  uint64_t seed, timeout_seconds, forbid_bank_conflicts;
};

// All ones is NaN in every float format.
constexpr unsigned char kPoison = 0xff;

struct Fault {
  std::string message;
};

// Asynchronous operations, which finish by committed groups and only when waited for.
template <class Operation>
class Groups {
 public:
  void add(const Operation& operation) { open_.push_back(operation); }
  void commit() {
    committed_.push_back(std::move(open_));
    open_.clear();
  }

  template <class Finish>
  void finish_all_but(size_t pending, Finish finish) {
    for (; committed_.size() > pending; committed_.erase(committed_.begin())) {
      for (const Operation& operation : committed_.front()) finish(operation);
    }
  }

  bool unfinished() const {
    for (const auto& group : committed_) {
      if (!group.empty()) return true;
    }
    return !open_.empty();
  }

 private:
  std::vector<Operation> open_;
  std::vector<std::vector<Operation>> committed_;
};

struct Block;
struct Thread;
using Waiters = std::vector<Thread*>;

struct AsyncCopy {
  Offset to;
  const void* from;
  int bytes, valid_bytes;
};

// The word that each bank has been asked for.
using BankClaims = std::map<unsigned, unsigned>;

struct Thread {
  Fiber fiber;
  Block* block = nullptr;
  int index = 0;
  bool exited = false;
  const char* awaits = nullptr;
  uint64_t slowness = 1;
  unsigned proxy_fences = 0;
  Groups<Box> box_stores;
  Groups<AsyncCopy> copies;
  std::map<const void*, unsigned> visits;
};

struct WarpWgmma {
  Wgmma instruction;
  void* registers[32];
  const void* a_registers[32];
};

struct Warp {
  Waiters waiters;
  const char* meeting = nullptr;
  void* arguments[32];
  Groups<WarpWgmma> wgmmas;
  bool fenced = false;
  std::map<std::tuple<const void*, unsigned, int>, BankClaims> bank_claims;
};

struct Mbarrier {
  int arrivals = 0, missing = 0, bytes = 0, parity = 0;
  Waiters waiters;
};

// Who last wrote a word of shared memory by an ordinary store, and after how many proxy fences.
struct Writer {
  const Thread* thread = nullptr;
  unsigned proxy_fences = 0;
};

struct Block {
  int index = 0, live_threads = 0;
  std::vector<unsigned char> shared;
  std::vector<Writer> writers;
  std::vector<Thread> threads;
  std::vector<Warp> warps;
  Waiters barriers[16];
  int arrivals[16] = {};
  std::map<Offset, Mbarrier> mbarriers;
};

struct BoxLoad {
  Box box;
  Block* to;
  Offset barrier;
  Thread* issuer;
};

// When a thread that can run is due to.
using Turn = std::pair<uint64_t, Thread*>;

struct Cluster {
  const Request& request;
  const void* parameters;
  std::mt19937_64& random;
  std::chrono::steady_clock::time_point deadline;

  std::vector<Block> blocks{};
  int live_threads = 0;
  uint64_t clock = 0;
  std::priority_queue<Turn, std::vector<Turn>, std::greater<>> ready{};
  Waiters barrier{}, spinners{};
  std::vector<BoxLoad> box_loads{};
  Fiber scheduler{};
  std::string fault{};
};

inline Cluster* cluster;
inline Thread* running;
// What the launch has found wrong with the values of its operands, and at which index.
inline std::string mistake;
inline int mistakes_place;

[[noreturn]] __attribute__((format(printf, 1, 2))) inline void fault(const char* format, ...) {
  char cause[400];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(cause, sizeof cause, format, arguments);
  va_end(arguments);
  throw Fault{"block " + std::to_string(running->block->index) + ", thread " +
              std::to_string(running->index) + ": " + cause};
}

// Called from everything that an endless loop could be doing.
inline void check_deadline() {
  static unsigned calls = 0;
  if (++calls % 65536 == 0 && std::chrono::steady_clock::now() > cluster->deadline) {
    fault("still running after %d s, which is the device's timeout",
          int(cluster->request.timeout_seconds));
  }
}

inline Warp& running_warp() { return running->block->warps[running->index / 32]; }

inline Block& block_at(int rank) {
  if (rank == kOwnBlock) return *running->block;
  if (rank < 0 || rank >= int(cluster->blocks.size())) fault("the cluster has no rank %d", rank);
  Block& block = cluster->blocks[rank];
  if (!block.live_threads) fault("it reaches into block %d, which has exited", block.index);
  return block;
}

}  // namespace gemmary::machine
