// Kernel launches, memsets and index checks.
#include "ops/backends/gpu/native/commands.h"

#include <array>
#include <bit>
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

// Each word is reduced modulo its width, which is 4 or 8 bytes.
template <class Words>
nb::bytes packed(const Words& words, size_t width) {
  static_assert(std::endian::native == std::endian::little);
  std::string bytes;
  for (const uint64_t word : words) bytes.append(reinterpret_cast<const char*>(&word), width);
  return nb::bytes(bytes.data(), bytes.size());
}

nb::bytes pack_words(size_t width, nb::args words) {
  SmallVector<uint64_t, 16> values;
  for (nb::handle word : words) values.push_back(PyLong_AsUnsignedLongLongMask(word.ptr()));
  if (PyErr_Occurred()) throw nb::python_error();
  return packed(values, width);
}

// The multiplier, without its leading 1, and the shift that divide by `value`.
nb::bytes pack_divisor(size_t width, uint64_t value) {
  const uint64_t bits = 8 * width, shift = std::bit_width(value - 1);
  if (value == 0 || shift >= bits) throw std::logic_error("a divisor is out of range");
  const auto excess = static_cast<unsigned __int128>((uint64_t{1} << shift) - value);
  return packed(std::array{static_cast<uint64_t>((excess << bits) / value + 1), shift}, width);
}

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
  module.def("pack_words", pack_words);
  module.def("pack_divisor", pack_divisor);
  module.def("memset", make_command<Memset, nb::handle, size_t, uint8_t>);
  module.def("index_check", [](int64_t offset, nb::handle dtype, int64_t axis, int64_t size) {
    return CheckHandle{std::make_shared<IndexCheck>(offset, dtype_from(dtype), axis, size)};
  });
  bind_products(module);
  bind_simulated_kernels(module);
}

}  // namespace plait::gpu
