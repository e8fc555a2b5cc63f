// Kernel launches, memsets and index checks.
#include "ops/backends/gpu/native/commands.h"

#include <cstring>

#include "ops/core/native/bad_index.h"
#include "ops/core/native/dtype.h"

namespace plait::gpu {
namespace {

constexpr size_t kMaxParameterBytes = 4096;

class KernelLaunch final : public Command {
 public:
  // `starts` has the position of each parameter in `bytes`. Each of `addresses` and `scalars` pairs
  // the position of an eight-byte field with the Spec that fills it at each call.
  KernelLaunch(uintptr_t function, unsigned blocks, unsigned threads, nb::bytes bytes,
               nb::list starts, nb::list addresses, nb::list scalars)
      : function_(reinterpret_cast<FunctionHandle>(function)),
        blocks_(blocks),
        threads_(threads),
        bytes_(bytes.c_str(), bytes.size()) {
    if (bytes_.size() > kMaxParameterBytes)
      throw std::logic_error("a kernel has too many parameter bytes");
    for (nb::handle start : starts) starts_.push_back(nb::cast<size_t>(start));
    for (nb::handle pair : addresses)
      addresses_.push_back({nb::cast<size_t>(pair[0]), Operand(pair[1])});
    for (nb::handle pair : scalars)
      scalars_.push_back({nb::cast<size_t>(pair[0]), Operand(pair[1])});
  }

  void enqueue(const OperatorRun& run, int location) const override {
    alignas(16) char bytes[kMaxParameterBytes];
    std::memcpy(bytes, bytes_.data(), bytes_.size());
    for (const auto& [position, array] : addresses_) {
      const Address address = array.in(run, location);
      std::memcpy(bytes + position, &address, sizeof address);
    }
    for (const auto& [position, scalar] : scalars_) {
      std::memcpy(bytes + position, &run.scalars()[scalar.offset / sizeof(uint64_t)],
                  sizeof(uint64_t));
    }
    SmallVector<void*, 24> parameters;
    for (const size_t start : starts_) parameters.push_back(bytes + start);

    Stream& stream = run.stream(location);
    stream.device.check(
        stream.device.driver.cuLaunchKernel(function_, blocks_, 1, 1, threads_, 1, 1, 0,
                                            stream.handle, parameters.data(), nullptr),
        "cuLaunchKernel");
  }

 private:
  struct Field {
    size_t position;
    Operand operand;
  };

  FunctionHandle function_;
  unsigned blocks_, threads_;
  std::string bytes_;
  std::vector<size_t> starts_;
  std::vector<Field> addresses_, scalars_;
};

class Memset final : public Command {
 public:
  Memset(nb::handle out, size_t bytes, uint8_t byte) : out_(out), bytes_(bytes), byte_(byte) {}

  void enqueue(const OperatorRun& run, int location) const override {
    Stream& stream = run.stream(location);
    stream.device.check(
        stream.device.driver.cuMemsetD8Async(out_.in(run, location), byte_, bytes_, stream.handle),
        "cuMemsetD8Async");
  }

 private:
  Operand out_;
  size_t bytes_;
  uint8_t byte_;
};

class IndexCheck final : public Check {
 public:
  IndexCheck(int64_t offset, DType dtype, int64_t axis, int64_t size)
      : offset_(offset), dtype_(dtype), axis_(axis), size_(size) {}

  void read(const char* reports) const override {
    const auto* words = reinterpret_cast<const uint64_t*>(reports + offset_);
    if (words[0] == 0) return;
    with_type(dtype_, [&]<class T>() {
      if constexpr (!std::is_same_v<T, Bool>) {
        T stored;
        std::memcpy(&stored, &words[1], sizeof stored);
        throw bad_index<Value<T>>(stored, axis_, size_);
      }
    });
  }

 private:
  int64_t offset_;
  DType dtype_;
  int64_t axis_, size_;
};

}  // namespace

void bind_commands(nb::module_& module) {
  module.attr("REPORT_SLOT") = kReportSlot;
  module.attr("COUNTER_SLOT") = kCounterSlot;
  module.attr("ALL_REPORTS_BYTES") = Device::kReportBytes;
  module.attr("COUNTER_BYTES") = Stream::kCounterBytes;

  nb::class_<CommandHandle>(module, "Command");
  nb::class_<CheckHandle>(module, "Check");
  module.def("kernel_launch", make_command<KernelLaunch, uintptr_t, unsigned, unsigned, nb::bytes,
                                           nb::list, nb::list, nb::list>);
  module.def("memset", make_command<Memset, nb::handle, size_t, uint8_t>);
  module.def("index_check", [](int64_t offset, nb::handle dtype, int64_t axis, int64_t size) {
    return CheckHandle{std::make_shared<IndexCheck>(offset, dtype_from(dtype), axis, size)};
  });
  bind_products(module);
  bind_simulated_kernels(module);
}

}  // namespace plait::gpu
