#include "engine/gpu/native/driver.h"

#include <dlfcn.h>

#include <stdexcept>

namespace plait::gpu {
namespace {

void* checked(void* found) {
  if (!found) throw std::runtime_error(dlerror());
  return found;
}

}  // namespace

#define PLAIT_LOOK_UP(name, ...) \
  reinterpret_cast<Status (*)(__VA_ARGS__)>(checked(dlsym(handle, #name))),

Driver load_driver() {
  void* const handle = checked(dlopen("libcuda.so.1", RTLD_NOW));
  return {PLAIT_DRIVER_FUNCTIONS(PLAIT_LOOK_UP)};
}

Blas load_blas(const std::string& library) {
  void* const handle = checked(dlopen(library.c_str(), RTLD_NOW));
  return {PLAIT_BLAS_FUNCTIONS(PLAIT_LOOK_UP)};
}

}  // namespace plait::gpu
