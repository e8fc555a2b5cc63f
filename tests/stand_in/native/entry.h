// How a kernel that was compiled for the host presents itself to the stand-in driver.
#pragma once

#include <cstddef>
#include <utility>

namespace stand_in {

using AnyKernel = void (*)();

struct Entry {
  size_t parameter_count;
  const size_t* parameter_bytes;
  AnyKernel kernel;
  void (*run_thread)(AnyKernel kernel, void** parameters);
};

// Kernels with the same parameters share this code, which keeps a large batch quick to compile.
template <class Indices, class... Parameters>
struct Signature;

template <size_t... i, class... Parameters>
struct Signature<std::index_sequence<i...>, Parameters...> {
  static constexpr size_t kBytes[] = {sizeof(Parameters)..., 0};

  __attribute__((no_sanitize("thread"))) static void run_thread(AnyKernel kernel, void** given) {
    reinterpret_cast<void (*)(Parameters...)>(kernel)(*static_cast<Parameters*>(given[i])...);
  }
};

template <class... Parameters>
Entry entry_of(void (*kernel)(Parameters...)) {
  using Own = Signature<std::index_sequence_for<Parameters...>, Parameters...>;
  return {sizeof...(Parameters), Own::kBytes, reinterpret_cast<AnyKernel>(kernel), Own::run_thread};
}

}  // namespace stand_in

// Defines the symbol that `cuModuleGetFunction` is given.
#define STAND_IN_ENTRY(symbol, ...) \
  extern "C" stand_in::Entry symbol() { return stand_in::entry_of(__VA_ARGS__); }
