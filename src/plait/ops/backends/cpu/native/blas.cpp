// Loads a private OpenBLAS, and keeps it from starting threads or running out of memory.
//
// Its own threads would give other bits for another thread count (P5), and can hang a fork (P8).
// It maps a buffer for each call that runs beside others, keeps them all, and ends the process if
// it cannot map one. So one buffer is mapped at loading, and when memory is short, calls take
// turns.
#include "ops/backends/cpu/native/blas.h"

#include <dlfcn.h>
#include <nanobind/stl/string.h>
#include <pthread.h>
#include <sched.h>

#include <fstream>

#include "engine/native/out_of_memory.h"
#include "ops/backends/cpu/native/kernels.h"

namespace plait {
namespace {

constexpr int64_t kBufferBytes = 33 << 20;

// The code, a buffer that it maps for threads that it never starts, and the first one for calls.
constexpr int64_t kLoadingBytes = 3 * kBufferBytes;

// Other threads may allocate between our check for room and the library's own allocation.
constexpr int64_t kMarginBytes = 256 << 20;

void* library = nullptr;
int (*get_threads)() = nullptr;
void (*set_threads)(int) = nullptr;
bool is_overcommit_strict = false;
constinit std::atomic<int> calls_running = 0;

// Whether the system might refuse a buffer. This is ten times quicker than a check for room.
bool is_memory_limited() { return is_overcommit_strict || has_memory_limit(); }

// As it loads, the library starts a thread for each further core that the loading thread may use.
// OPENBLAS_NUM_THREADS would stop that too, but `setenv` races with other threads' `getenv`.
void* open_on_one_core(const std::string& path) {
#ifdef __linux__
  constexpr int kMostCores = 8 * CPU_SETSIZE;
  cpu_set_t allowed[kMostCores / CPU_SETSIZE], one[kMostCores / CPU_SETSIZE] = {};
  CPU_SET_S(sched_getcpu(), sizeof one, one);
  const bool is_narrowed = sched_getaffinity(0, sizeof allowed, allowed) == 0 &&
                           sched_setaffinity(0, sizeof one, one) == 0;
#endif
  void* opened = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
#ifdef __linux__
  if (is_narrowed) sched_setaffinity(0, sizeof allowed, allowed);
#endif
  return opened;
}

// Opens the file itself, because importing its package would make its symbols global.
void load_blas(const std::string& path) {
  if (!set_threads && !system_has_room(kLoadingBytes + kMarginBytes)) {
    wait_for_earlier_tasks();
    host_pool.empty_cache();
    if (!set_threads && !system_has_room(kLoadingBytes)) {
      refuse("AllocationError", "cannot allocate the memory to load OpenBLAS");
    }
  }
  if (set_threads) return;  // two threads may ask, and workers may be using it by now

  library = open_on_one_core(path);
  const auto find = []<class F>(F& function, const std::string& name) {
    function = reinterpret_cast<F>(find_in_blas(name));
  };
  const auto find_routines = [&]<class B>(B, const std::string& letter) {
    find(B::gemm, "cblas_" + letter + "gemm");
    find(B::gemv, "cblas_" + letter + "gemv");
    find(B::dot, "cblas_" + letter + "dot");
  };
  find_routines(Blas<float>{}, "s");
  find_routines(Blas<double>{}, "d");
  find(get_threads, "openblas_get_num_threads");
  find(set_threads, "openblas_set_num_threads");

  is_overcommit_strict = std::ifstream("/proc/sys/vm/overcommit_memory").get() == '2';
  pthread_atfork(nullptr, nullptr, [] { calls_running = 0; });

  // Unlike a small product, a factorisation always takes a buffer.
  const BlasCall call;
  float matrix = 1;
  int side = 1, info = 0;
  void (*potrf)(const char*, const int*, float*, const int*, int*, size_t);
  find(potrf, "spotrf_");
  potrf("U", &side, &matrix, &side, &info, 1);
}

}  // namespace

void* find_in_blas(const std::string& name) {
  void* routine = library ? dlsym(library, ("scipy_" + name).c_str()) : nullptr;
  if (!routine) refuse("PlaitError", std::string("cannot load OpenBLAS: ") + dlerror());
  return routine;
}

BlasCall::BlasCall() {
  for (int others = calls_running;;) {
    if (others > 0 && is_memory_limited() &&
        !system_has_room(others * kBufferBytes + kMarginBytes)) {
      calls_running.wait(others);
      others = calls_running;
    } else if (calls_running.compare_exchange_weak(others, others + 1)) {
      break;
    }
  }
  if (get_threads() != 1) set_threads(1);  // threadpoolctl finds private copies too
}

BlasCall::~BlasCall() {
  --calls_running;
  calls_running.notify_all();
}

void bind_blas(nb::module_& module) { module.def("load_blas", load_blas); }

}  // namespace plait
