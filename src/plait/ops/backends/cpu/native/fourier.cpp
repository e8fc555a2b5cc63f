// Fourier transforms. NumPy's own loops compute them, without the GIL, a run of lines at a time.
#include "ops/backends/cpu/native/fourier.h"

#include <cerrno>

#include "engine/native/failure.h"
#include "ops/backends/cpu/native/loop.h"

namespace plait {
namespace {

// Each call of the loop first computes its table of roots, which takes about as long as one line.
// So a chunk has up to this many lines, if that leaves enough chunks to share.
constexpr int64_t kLinesPerChunk = 64, kEnoughChunks = 8;
constexpr int64_t kVectorLines = 4;  // the loop transforms this many lines together

// Transforms the last axis of (groups, lines, length), and scales the result.
class Fourier final : public RangeKernel {
 public:
  Fourier(Loop loop, nb::handle data, nb::handle scale, nb::handle out)
      : loop_(std::move(loop)), data_(data), scale_(scale), out_(out) {
    const Dims shape = shape_of(out), from = strides_of(data), to = strides_of(out);
    lines_ = shape[1];
    lengths_ = {shape_of(data)[2], shape[2]};
    group_strides_ = {from[0], to[0]};
    strides_ = {from[1], 0, to[1], from[2], to[2]};
    line_bytes_ = shape[2] * itemsize_of(dtype_of(out));

    const int64_t count = shape[0] * lines_;
    const int64_t unit = std::min(count / kEnoughChunks, kLinesPerChunk);
    const auto length = static_cast<double>(shape[2]);
    cut(count, loop_.cost * length * std::log2(length + 1),
        count < 2 * kVectorLines ? 1 : ceil_div(unit, kVectorLines) * kVectorLines);
  }

 private:
  void run_range(char* const* slots, int64_t begin, int64_t end) const override {
    while (begin < end) {
      const int64_t group = begin / lines_, line = begin % lines_;
      const npy_intp sizes[] = {std::min(end - begin, lines_ - line), lengths_[0], lengths_[1]};
      char* operands[] = {data_.in(slots) + group * group_strides_[0] + line * strides_[0],
                          scale_.in(slots),
                          out_.in(slots) + group * group_strides_[1] + line * strides_[2]};
      errno = 0;
      loop_.function(operands, sizes, strides_.data(), loop_.extra.get());
      if (errno == ENOMEM) fail();
      begin += sizes[0];
    }
  }

  // The loop allocates. It reports a failure only as a Python error, which a worker cannot see, and
  // which must not stay set on a thread that was helping while it waited.
  [[noreturn]] void fail() const {
    if (PyGILState_GetThisThreadState()) {
      const PyGILState_STATE state = PyGILState_Ensure();
      PyErr_Clear();
      PyGILState_Release(state);
    }
    throw out_of_memory(line_bytes_);
  }

  Loop loop_;
  Place data_, scale_, out_;
  int64_t lines_, line_bytes_;
  std::array<npy_intp, 2> lengths_, group_strides_;
  std::array<npy_intp, 5> strides_;  // between the operands' lines, and then within the arrays'
};

}  // namespace

void bind_fourier(nb::module_& module) {
  module.def("fourier_step",
             [](const Loop& loop, nb::handle data, nb::handle scale, nb::handle out) {
               return make_step<Fourier>(loop, data, scale, out);
             });
}

}  // namespace plait
