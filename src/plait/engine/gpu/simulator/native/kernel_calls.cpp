// The driver's functions that load and launch kernels.
#include <cstring>

#include "engine/gpu/simulator/native/entry_points.h"

namespace plait::gpu::simulator {
namespace {

// The limits that every supported card and driver has.
constexpr unsigned kMaxBlocksX = 0x7FFFFFFF, kMaxBlocksYZ = 65535;
constexpr unsigned kMaxThreads = 1024, kMaxThreadsZ = 64;
constexpr size_t kMaxSharedBytes = 48 << 10, kMaxParameterBytes = 4096;

struct LoadedModule {
  const Device* device;
  Module find;
};

struct Function {
  const Device* device;
  std::string name;
  Kernel kernel;
};

// The machine's lock guards it. Entries are never changed or removed, so they are used without it.
struct Loaded {
  Loader loader;
  std::map<ModuleHandle, std::unique_ptr<const LoadedModule>> modules;
  std::map<FunctionHandle, std::unique_ptr<const Function>> functions;
};

Loaded& loaded() {
  static Loaded* const instance = new Loaded;
  return *instance;
}

template <class Handle, class T>
Handle add(std::map<Handle, std::unique_ptr<const T>>& table, T value) {
  auto owned = std::make_unique<T>(std::move(value));
  const Handle handle = reinterpret_cast<Handle>(owned.get());
  table.emplace(handle, std::move(owned));
  return handle;
}

template <class Handle, class T>
const T& find_current(const std::map<Handle, std::unique_ptr<const T>>& table, Handle handle) {
  const auto found = table.find(handle);
  require(found != table.end(), kInvalidHandle, "there is no such module or function");
  require(found->second->device == &current_device(), kInvalidHandle,
          "the module or function belongs to another context");
  return *found->second;
}

void check_shape(const LaunchShape& shape) {
  const auto [grid, block, shared_bytes] = shape;
  require(grid[0] && grid[1] && grid[2], kInvalidValue, "the grid is empty");
  require(grid[0] <= kMaxBlocksX && grid[1] <= kMaxBlocksYZ && grid[2] <= kMaxBlocksYZ,
          kInvalidValue, "the grid is too large");
  require(block[0] && block[1] && block[2], kInvalidValue, "the block is empty");
  require(block[0] <= kMaxThreads && block[1] <= kMaxThreads && block[2] <= kMaxThreadsZ &&
              block[0] * block[1] * block[2] <= kMaxThreads,
          kInvalidValue, "the block is too large");
  require(shared_bytes <= kMaxSharedBytes, kInvalidValue, "too much shared memory is asked for");
}

struct alignas(16) Chunk {
  char bytes[16];
};
using Parameters = std::vector<std::vector<Chunk>>;

Parameters copy_parameters(const Kernel& kernel, void** parameters) {
  Parameters copies;
  size_t total = 0;
  for (const size_t bytes : kernel.parameter_bytes) {
    total += bytes;
    require(total <= kMaxParameterBytes, kInvalidValue, "the parameters are too large");
    require(parameters && parameters[copies.size()], kInvalidValue, "a parameter is missing");
    std::vector<Chunk> copy(bytes / sizeof(Chunk) + 1);
    std::memcpy(copy.data(), parameters[copies.size()], bytes);
    copies.push_back(std::move(copy));
  }
  return copies;
}

}  // namespace

void set_loader(Loader loader) {
  const Lock lock(machine().mutex);
  loaded().loader = std::move(loader);
}

Status cuModuleLoadData(ModuleHandle* module, const void* image) {
  return driver_call(__func__, nullptr, [&](Lock& lock) {
    const Device& device = current_device();
    const Loader loader = loaded().loader;
    lock.unlock();
    Module find = loader && image ? loader(image) : nullptr;
    lock.lock();
    require(find != nullptr, kInvalidImage, "the simulator cannot load this image");
    *module = add(loaded().modules, LoadedModule{&device, std::move(find)});
  });
}

Status cuModuleGetFunction(FunctionHandle* function, ModuleHandle module, const char* name) {
  return driver_call(__func__, nullptr, [&](Lock& lock) {
    const LoadedModule& owner = find_current(loaded().modules, module);
    lock.unlock();
    std::optional<Kernel> kernel = owner.find(name);
    lock.lock();
    require(kernel.has_value(), kNotFound, "the module has no function of that name");
    *function = add(loaded().functions, Function{owner.device, name, std::move(*kernel)});
  });
}

Status cuLaunchKernel(FunctionHandle function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                      unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                      StreamHandle stream, void** parameters, void** extra) {
  return driver_call(__func__, stream, [&](Lock&) {
    Stream& on = find_current_stream(stream);
    const Function& launched = find_current(loaded().functions, function);
    const LaunchShape shape{{grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes};
    check_shape(shape);
    require(!extra, kInvalidValue, "the simulator takes parameters only as a list of pointers");
    auto run = [kernel = &launched.kernel, shape,
                copies = copy_parameters(launched.kernel, parameters)]() mutable {
      std::vector<void*> pointers;
      for (std::vector<Chunk>& copy : copies) pointers.push_back(copy.data());
      return kernel->run(shape, pointers.data());
    };
    machine().push(on, launched.name, std::move(run));
  });
}

Status enqueue(StreamHandle stream, std::string name, HostFunction work) {
  return driver_call("cuLaunchKernel", stream, [&](Lock&) {
    Stream& on = find_current_stream(stream);
    machine().push(on, std::move(name), std::move(work));
  });
}

}  // namespace plait::gpu::simulator
