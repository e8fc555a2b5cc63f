// What the CPU kernels have in common. Python assembles them into programs: see ops/core/steps.py.
#pragma once

#include <memory>

#include "engine/native/program.h"
#include "ops/backends/cpu/native/operand.h"

// Compiles a function for several instruction sets, of which the loader picks one. They all give
// the same bits, since the build neither reorders nor fuses arithmetic. Such a function must not
// throw. The widest vectors pay only for long runs, and make short ones slower.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && \
    !defined(__SANITIZE_THREAD__)
#define PLAIT_VECTORISED [[gnu::target_clones("avx2", "default")]]
#define PLAIT_WIDELY_VECTORISED [[gnu::target_clones("avx512f", "avx2", "default")]]
#else
#define PLAIT_VECTORISED
#define PLAIT_WIDELY_VECTORISED
#endif

namespace plait {

// A chunk should take long enough to repay a visit to the scheduler, which takes about 0.3 us when
// threads compete for it, and to let the hardware prefetcher get going.
inline constexpr double kChunkCost = 50'000;

// The fixed cost of any step.
inline constexpr double kStepCost = 20;

inline int64_t ceil_div(int64_t a, int64_t b) { return a / b + (a % b != 0); }

// A kernel whose work is a number of like items, dealt out to chunks in consecutive runs.
class RangeKernel : public Kernel {
 public:
  void run(char* const* slots, int64_t chunk) const final {
    const int64_t begin = chunk * per_chunk_;
    run_range(slots, begin, begin + std::min(per_chunk_, items_ - begin));
  }

 protected:
  // Chunks start at multiples of `unit`.
  void cut(int64_t items, double item_cost, int64_t unit = 1) {
    const auto affordable = static_cast<int64_t>(kChunkCost / item_cost) + 1;
    const int64_t even = ceil_div(items, std::max<int64_t>(items / affordable, 1));
    items_ = items;
    per_chunk_ = std::max(ceil_div(even, unit), int64_t{1}) * unit;
    chunks = ceil_div(items, per_chunk_);
    cost = kStepCost + static_cast<double>(items) * item_cost;
  }

  int64_t items_per_chunk() const { return per_chunk_; }

 private:
  virtual void run_range(char* const* slots, int64_t begin, int64_t end) const = 0;

  int64_t items_ = 0, per_chunk_ = 1;
};

// How Python holds a kernel.
struct Step {
  std::shared_ptr<const Kernel> kernel;
};

template <class K, class... Args>
Step make_step(Args&&... args) {
  return {std::make_shared<const K>(std::forward<Args>(args)...)};
}

void bind_map(nb::module_& module);
void bind_fused(nb::module_& module);
void bind_element_loops(nb::module_& module);
void bind_complex_loops(nb::module_& module);
void bind_update_loops(nb::module_& module);
void bind_index_loops(nb::module_& module);
void bind_arange(nb::module_& module);
void bind_random(nb::module_& module);
void bind_reduce(nb::module_& module);
void bind_scans(nb::module_& module);
void bind_lapack(nb::module_& module);
void bind_topk(nb::module_& module);
void bind_activations(nb::module_& module);
void bind_blas(nb::module_& module);
void bind_gemm(nb::module_& module);
void bind_convolution(nb::module_& module);

}  // namespace plait
