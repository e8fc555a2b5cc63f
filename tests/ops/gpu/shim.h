// Enough of CUDA to run our kernels' own sources on the host, where sanitizers can watch them.
//
// Blocks run one after another, and so do the threads of a block, each until its next barrier. The
// order is forwards or backwards, since a missing barrier may show in only one of them.
#pragma once

#include <math.h>
#include <ucontext.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>
#include <vector>

// AddressSanitizer guards a template's static variables only if they have internal linkage.
#define __global__ static
#define __shared__ static
#define __device__
#define __launch_bounds__(threads)

inline struct {
  unsigned x;
} threadIdx, blockIdx, blockDim, gridDim;

inline void __threadfence() {}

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
T atomicCAS(T* word, T expected, T value) {
  return std::exchange(*word, *word == expected ? value : *word);
}

namespace shim {

inline void require(bool holds, const char* complaint) {
  if (holds) return;
  std::fprintf(stderr, "%s\n", complaint);
  std::_Exit(1);
}

using Arguments = std::vector<std::vector<char>>;
using Kernel = void (*)(const Arguments&);

constexpr unsigned kMostThreads = 1024;
constexpr int kFinished = 0;

struct Fiber {
  ucontext_t context;
  int stopped_at;  // the line of a barrier, or kFinished
  alignas(64) char stack[1 << 15];
};

inline Kernel kernel;
inline Arguments arguments;
inline Fiber fibers[kMostThreads];
inline Fiber* current;
inline ucontext_t scheduler;

inline void barrier(int line) {
  require(current, "divergent barrier: the first thread finished without one");
  current->stopped_at = line;
  swapcontext(&current->context, &scheduler);
}

inline int resume(unsigned thread) {
  threadIdx.x = thread;
  current = &fibers[thread];
  current->stopped_at = kFinished;
  swapcontext(&scheduler, &current->context);
  return std::exchange(current, nullptr)->stopped_at;
}

inline int start(unsigned thread) {
  ucontext_t& context = fibers[thread].context;
  getcontext(&context);
  context.uc_stack = {fibers[thread].stack, 0, sizeof(Fiber::stack)};
  context.uc_link = &scheduler;
  makecontext(&context, [] { kernel(arguments); }, 0);
  return resume(thread);
}

inline void run_block(bool backwards) {
  const auto nth = [&](unsigned i) { return backwards ? blockDim.x - 1 - i : i; };
  int line = start(nth(0));
  if (line == kFinished) {  // with no barriers, the others can do without fibers, which are slow
    for (unsigned i = 1; i < blockDim.x; ++i) {
      threadIdx.x = nth(i);
      kernel(arguments);
    }
    return;
  }
  for (auto advance = start;; advance = resume, line = resume(nth(0))) {
    for (unsigned i = 1; i < blockDim.x; ++i) require(advance(nth(i)) == line, "divergent barrier");
    if (line == kFinished) return;
  }
}

template <class T>
T unpack(const std::vector<char>& bytes) {
  require(bytes.size() == sizeof(T), "an argument is not as wide as its parameter");
  T value;
  std::memcpy(&value, bytes.data(), sizeof(T));
  return value;
}

template <class... Parameters>
void call(void (*function)(Parameters...), const Arguments& given) {
  require(given.size() == sizeof...(Parameters), "the number of arguments is wrong");
  [&]<size_t... i>(std::index_sequence<i...>) {
    function(unpack<Parameters>(given[i])...);
  }(std::index_sequence_for<Parameters...>{});
}

template <auto function>
void entry(const Arguments& given) {
  call(function, given);
}

inline void receive(void* bytes, size_t size) {
  if (size != 0 && std::fread(bytes, size, 1, stdin) != 1) std::_Exit(0);
}

inline size_t receive_word() {
  size_t word;
  receive(&word, sizeof word);
  return word;
}

inline void send(const void* bytes, size_t size) {
  std::fwrite(bytes, 1, size, stdout);
  std::fflush(stdout);
}

// Does as `host_device.py` asks, until it closes the pipe.
inline void serve(const Kernel* kernels) {
  enum Request : size_t { upload, download, launch };
  for (;;) {
    switch (receive_word()) {
      case upload: {
        const size_t size = receive_word();
        void* const address = std::malloc(size);
        receive(address, size);
        send(&address, sizeof address);
        break;
      }
      case download: {
        const auto address = reinterpret_cast<const void*>(receive_word());
        send(address, receive_word());
        break;
      }
      case launch: {
        kernel = kernels[receive_word()];
        gridDim.x = receive_word();
        blockDim.x = receive_word();
        const bool backwards = receive_word();
        arguments.assign(receive_word(), {});
        for (auto& argument : arguments) {
          argument.resize(receive_word());
          receive(argument.data(), argument.size());
        }
        for (unsigned i = 0; i < gridDim.x; ++i) {
          blockIdx.x = backwards ? gridDim.x - 1 - i : i;
          run_block(backwards);
        }
        send("", 1);
      }
    }
  }
}

}  // namespace shim

#define __syncthreads() shim::barrier(__LINE__)
