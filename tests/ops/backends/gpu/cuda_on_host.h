// Enough of CUDA to run our kernels' own sources on the host, where sanitizers can watch them.
//
// Blocks run one after another. Each thread is a fiber that runs until it has to wait, and a warp
// gets as far as the block's next barrier before another warp starts. So nothing is in lockstep.
// The order is forwards or backwards, since a missing barrier may show in only one of them.
#pragma once

#include <math.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <utility>

// AddressSanitizer guards a template's static variables only if they have internal linkage.
#define __global__ static
#define __shared__ static
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)

struct ThreadCoordinate {
  unsigned x;
};
inline ThreadCoordinate threadIdx, blockIdx, blockDim, gridDim;

namespace cuda_on_host {

constexpr unsigned kMaxThreads = 1024;
constexpr unsigned kLanes = 32;

constexpr size_t kStackBytes = 1 << 16;

inline void require(bool holds, const char* complaint) {
  if (holds) return;
  std::fprintf(stderr, "%s\n", complaint);
  std::_Exit(1);
}

enum class State { ready, at_warp_call, at_barrier, finished };

using JumpBuffer = void* [5];

struct Fiber {
  JumpBuffer resume_at;
  State state;
  int line;                    // of the call at which it waits
  unsigned mask;               // the lanes that it waits for
  unsigned long long offered;  // to those lanes
};

inline std::mutex one_grid_at_a_time;  // shared memory is static
inline Fiber fibers[kMaxThreads];
inline unsigned fibers_made;
inline JumpBuffer scheduler;
inline void (*thread_body)(void*);
inline void* thread_argument;
inline unsigned long long exchanged[kLanes];  // what each lane offered at its latest warp call

// `swapcontext` makes a system call at every switch, and sanitizers intercept `longjmp`.
#define SWITCHES_STACKS __attribute__((noinline, no_sanitize("address", "thread", "undefined")))

SWITCHES_STACKS inline void jump(JumpBuffer to) { __builtin_longjmp(to, 1); }

SWITCHES_STACKS inline void switch_stacks(JumpBuffer from, JumpBuffer to) {
  if (__builtin_setjmp(from) == 0) jump(to);
}

inline void stop(State state, int line) {
  Fiber& fiber = fibers[threadIdx.x];
  fiber.state = state;
  fiber.line = line;
  switch_stacks(fiber.resume_at, scheduler);
}

inline void run_threads_for_ever() {
  for (;;) {
    stop(State::finished, 0);
    thread_body(thread_argument);
  }
}

SWITCHES_STACKS inline void make_fiber() {
  void* const stack =
      mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(stack != MAP_FAILED, "there is no memory for a thread's stack");
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = stack;
  // Staggered, or the tops of all the stacks would share one set of the cache.
  context.uc_stack.ss_size = kStackBytes - fibers_made % 64 * 64;
  makecontext(&context, run_threads_for_ever, 0);
  threadIdx.x = fibers_made++;
  if (__builtin_setjmp(scheduler) == 0) setcontext(&context);
}

// Completes each warp call that all of its lanes have reached, and returns whether there was one.
inline bool complete_warp_calls(Fiber* warp, unsigned lanes) {
  bool is_any_waiting = false, is_any_complete = false;
  for (unsigned lane = 0; lane < lanes; ++lane) {
    if (warp[lane].state != State::at_warp_call) continue;
    is_any_waiting = true;
    const unsigned mask = warp[lane].mask;
    unsigned arrived = 0;
    for (unsigned i = 0; i < lanes; ++i) {
      const bool is_same_call = warp[i].mask == mask && warp[i].line == warp[lane].line;
      if (warp[i].state == State::at_warp_call && is_same_call) arrived |= 1u << i;
    }
    if (arrived != mask) continue;
    is_any_complete = true;
    for (unsigned i = 0; i < lanes; ++i) {
      if (mask >> i & 1) exchanged[i] = warp[i].offered, warp[i].state = State::ready;
    }
  }
  require(is_any_complete || !is_any_waiting, "divergent warp call: its mask and its lanes differ");
  return is_any_complete;
}

inline void run_warp(unsigned first, bool backwards) {
  const unsigned lanes = blockDim.x - first < kLanes ? blockDim.x - first : kLanes;
  do {
    for (unsigned i = 0; i < lanes; ++i) {
      threadIdx.x = first + (backwards ? lanes - 1 - i : i);
      Fiber& fiber = fibers[threadIdx.x];
      if (fiber.state == State::ready) switch_stacks(scheduler, fiber.resume_at);
    }
  } while (complete_warp_calls(fibers + first, lanes));
}

inline void run_block(bool backwards) {
  const unsigned warps = (blockDim.x + kLanes - 1) / kLanes;
  do {
    for (unsigned i = 0; i < blockDim.x; ++i) fibers[i].state = State::ready;
    for (unsigned i = 0; i < warps; ++i) {
      run_warp(kLanes * (backwards ? warps - 1 - i : i), backwards);
    }
    for (unsigned i = 1; i < blockDim.x; ++i) {
      require(fibers[i].line == fibers[0].line, "divergent barrier");
    }
  } while (fibers[0].state != State::finished);
}

// Calls `body()` as each thread of a grid. Any thread of the host may call this.
template <class Body>
void run_grid(unsigned blocks, unsigned threads, bool backwards, Body body) {
  require(blocks > 0 && threads > 0 && threads <= kMaxThreads, "no device has such a grid");
  const std::lock_guard lock(one_grid_at_a_time);
  while (fibers_made < threads) make_fiber();
  thread_body = [](void* argument) { (*static_cast<Body*>(argument))(); };
  thread_argument = &body;
  gridDim.x = blocks;
  blockDim.x = threads;
  for (unsigned i = 0; i < blocks; ++i) {
    blockIdx.x = backwards ? blocks - 1 - i : i;
    run_block(backwards);
  }
}

inline unsigned own_lane() { return threadIdx.x % kLanes; }

// Waits for the lanes of `mask`. What they offered is then in `exchanged`.
template <class T>
void exchange(int line, unsigned mask, T value) {
  static_assert(sizeof(T) <= sizeof(Fiber::offered));
  Fiber& fiber = fibers[threadIdx.x];
  fiber.mask = mask;
  fiber.offered = 0;
  std::memcpy(&fiber.offered, &value, sizeof(T));
  stop(State::at_warp_call, line);
}

enum class Shuffle { index, up, down, butterfly };

template <Shuffle kind, class T>
T shuffle(int line, unsigned mask, T value, unsigned operand, unsigned width = kLanes) {
  require(width > 0 && width <= kLanes && (width & (width - 1)) == 0, "a shuffle has a bad width");
  exchange(line, mask, value);
  const unsigned lane = own_lane(), first = lane - lane % width;
  unsigned from = lane;
  if (kind == Shuffle::index) from = first + operand % width;
  if (kind == Shuffle::up && lane >= first + operand) from = lane - operand;
  if (kind == Shuffle::down && lane + operand < first + width) from = lane + operand;
  if (kind == Shuffle::butterfly && (lane ^ operand) < first + width) from = lane ^ operand;
  require(mask >> from & 1, "a shuffle reads a lane that is not in its mask");
  std::memcpy(&value, &exchanged[from], sizeof(T));
  return value;
}

// The lanes of `mask` that offered `wanted`.
inline unsigned lanes_with(int line, unsigned mask, unsigned long long offered,
                           unsigned long long wanted) {
  exchange(line, mask, offered);
  unsigned lanes = 0;
  for (unsigned i = 0; i < kLanes; ++i) lanes |= unsigned{exchanged[i] == wanted} << i;
  return lanes & mask;
}

inline unsigned ballot(int line, unsigned mask, bool vote) {
  return lanes_with(line, mask, vote, true);
}

}  // namespace cuda_on_host

#define __syncthreads() cuda_on_host::stop(cuda_on_host::State::at_barrier, __LINE__)
#define __syncwarp(mask) cuda_on_host::exchange(__LINE__, mask, 0)
#define __ballot_sync(mask, vote) cuda_on_host::ballot(__LINE__, mask, vote)
#define __any_sync(mask, vote) (__ballot_sync(mask, vote) != 0)
#define __all_sync(mask, vote) (__ballot_sync(mask, !(vote)) == 0)

#define SHUFFLE(kind, ...) cuda_on_host::shuffle<cuda_on_host::Shuffle::kind>(__LINE__, __VA_ARGS__)
#define __shfl_sync(...) SHUFFLE(index, __VA_ARGS__)
#define __shfl_up_sync(...) SHUFFLE(up, __VA_ARGS__)
#define __shfl_down_sync(...) SHUFFLE(down, __VA_ARGS__)
#define __shfl_xor_sync(...) SHUFFLE(butterfly, __VA_ARGS__)

inline void __threadfence() {}
inline void __threadfence_system() {}

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline int __clz(int bits) { return bits ? __builtin_clz(bits) : 32; }
inline int __clzll(long long bits) { return bits ? __builtin_clzll(bits) : 64; }

inline unsigned __umulhi(unsigned a, unsigned b) { return 1ull * a * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return __uint128_t{a} * b >> 64;
}

template <class T>
T atomicAdd(T* word, T value) {
  return std::exchange(*word, *word + value);
}

template <class T>
T atomicMax(T* word, T value) {
  return std::exchange(*word, *word < value ? value : *word);
}

template <class T>
T atomicExch(T* word, T value) {
  return std::exchange(*word, value);
}

template <class T>
T atomicCAS(T* word, T expected, T value) {
  return std::exchange(*word, *word == expected ? value : *word);
}
