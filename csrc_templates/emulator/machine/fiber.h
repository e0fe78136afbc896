// Stacks that take turns on one host thread.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <new>

#if !defined(__x86_64__) || defined(GEMMARY_PORTABLE_FIBERS)
#include <ucontext.h>
#endif

namespace gemmary::machine {

class Stacks {
 public:
  static constexpr size_t kBytesEach = 256 * 1024;

  explicit Stacks(size_t count) : bytes_(count * kBytesEach) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    memory_ = mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (memory_ == MAP_FAILED) throw std::bad_alloc();
  }
  Stacks(const Stacks&) = delete;
  ~Stacks() { munmap(memory_, bytes_); }

  char* bottom(size_t index) const { return static_cast<char*>(memory_) + index * kBytesEach; }
  // Staggered, or every stack's top would compete for the same cache set.
  static size_t size(size_t index) { return kBytesEach - index % 256 * 192; }

 private:
  size_t bytes_;
  void* memory_;
};

#if defined(__x86_64__) && !defined(GEMMARY_PORTABLE_FIBERS)

// ucontext makes a system call on each switch, and is over ten times slower than this.
extern "C" void gemmary_switch_stack(void** save, void* resume);
asm(R"(
  .pushsection .text
  gemmary_switch_stack:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret
  .popsection
)");

class Fiber {
 public:
  void prepare(char* bottom, size_t size, void (*entry)()) {
    void** top = reinterpret_cast<void**>(bottom + size);
    top[-1] = nullptr;  // the return address of an entry that never returns
    top[-2] = reinterpret_cast<void*>(entry);
    stack_ = top - 8;  // below the six saved registers
  }
  void switch_to(Fiber& next) { gemmary_switch_stack(&stack_, next.stack_); }

 private:
  void* stack_ = nullptr;
};

#else

class Fiber {
 public:
  void prepare(char* bottom, size_t size, void (*entry)()) {
    getcontext(&context_);
    context_.uc_stack = {bottom, 0, size};
    makecontext(&context_, entry, 0);
  }
  void switch_to(Fiber& next) { swapcontext(&context_, &next.context_); }

 private:
  ucontext_t context_{};
};

#endif

}  // namespace gemmary::machine
