// Matrix products, by cuBLAS.
#include <nanobind/stl/string.h>

#include "engine/gpu/native/bindings.h"
#include "ops/backends/cpu/native/kernels.h"
#include "ops/backends/gpu/native/commands.h"

namespace plait::gpu {
namespace {

constexpr Status kBlasNotInitialized = 1;

const Blas* blas = nullptr;  // loaded before the first product is planned

void check_blas(const Device& device, Status status, const char* call) {
  if (status == kSuccess) return;
  throw Fault{
      status == kBlasOutOfMemory ? "AllocationError" : "DeviceError",
      "on " + device.name + ": " + call + " failed (cuBLAS status " + std::to_string(status) + ")"};
}

// Needs the stream's `blas_mutex`.
BlasHandle handle_of(Stream& stream) {
  if (stream.blas) return stream.blas;
  BlasHandle handle;
  const Status status = blas->cublasCreate_v2(&handle);  // out of memory gives NOT_INITIALIZED
  check_blas(stream.device, status == kBlasNotInitialized ? kBlasOutOfMemory : status,
             "cublasCreate");
  check_blas(stream.device, blas->cublasSetStream_v2(handle, stream.handle), "cublasSetStream");
  check_blas(stream.device, blas->cublasSetMathMode(handle, kFullPrecisionReductions),
             "cublasSetMathMode");
  return stream.blas = handle;
}

// A stack of row-major matrices, or of their transposes. cuBLAS sees each as its transpose.
struct Matrices {
  explicit Matrices(nb::handle spec) : start(spec), shape(shape_of(spec)) {
    const DType dtype = dtype_of(spec);
    type = dtype == DType::float16 ? kFloat16 : dtype == DType::float32 ? kFloat32 : kFloat64;
    const int64_t itemsize = type == kFloat16 ? 2 : type == kFloat32 ? 4 : 8;
    const Dims strides = strides_of(spec);
    const bool is_row_major = shape[1] == 1 || shape[2] == 1 || strides[2] == itemsize;
    operation = is_row_major ? kNotTransposed : kTransposed;
    leading = static_cast<int>(shape[is_row_major ? 2 : 1]);
    stride = shape[0] == 1 ? shape[1] * shape[2] : strides[0] / itemsize;
  }

  void* in(const OperatorRun& run, int location) const {
    return reinterpret_cast<void*>(start.in(run, location));
  }

  Operand start;
  Dims shape;
  int type, operation, leading;
  long long stride;
};

class Gemm final : public Command {
 public:
  Gemm(nb::handle a, nb::handle b, nb::handle out) : a_(a), b_(b), out_(out) {}

  // cuBLAS is column-major, so compute the transposed result as b^T a^T.
  void enqueue(const OperatorRun& run, int location) const override {
    static constexpr float kNarrow[] = {1, 0};
    static constexpr double kWide[] = {1, 0};
    const bool is_wide = out_.type == kFloat64;
    const auto factor = [&](int i) {
      return is_wide ? static_cast<const void*>(&kWide[i]) : &kNarrow[i];
    };
    const auto size = [](const Matrices& of, int axis) { return static_cast<int>(of.shape[axis]); };

    Stream& stream = run.stream(location);
    const std::lock_guard held(stream.blas_mutex);
    const Status status = blas->cublasGemmStridedBatchedEx(
        handle_of(stream), b_.operation, a_.operation, size(out_, 2), size(out_, 1), size(a_, 2),
        factor(0), b_.in(run, location), b_.type, b_.leading, b_.stride, a_.in(run, location),
        a_.type, a_.leading, a_.stride, factor(1), out_.in(run, location), out_.type, out_.leading,
        out_.stride, size(out_, 0), is_wide ? kComputeFloat64 : kComputeFloat32, kDefaultAlgorithm);
    check_blas(stream.device, status, "cublasGemmStridedBatchedEx");
  }

 private:
  Matrices a_, b_, out_;
};

void load_cublas(const std::string& library) try {
  const Blas loaded = call_without_gil([&] { return load_blas(library); });
  if (!blas) blas = new Blas(loaded);
} catch (const std::runtime_error& error) {
  PyErr_SetString(PyExc_OSError, error.what());
  throw nb::python_error();
}

}  // namespace

void bind_products(nb::module_& module) {
  module.def("load_cublas", load_cublas);
  module.def("gemm", make_command<Gemm, nb::handle, nb::handle, nb::handle>);
}

}  // namespace plait::gpu
