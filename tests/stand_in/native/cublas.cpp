// The part of cuBLAS that Plait calls, on the stand-in driver's streams, with cuBLAS's refusals.
// Products are added up in double precision, so they say nothing about a card's rounding.
#include <algorithm>
#include <stdexcept>

#include "engine/gpu/simulator/native/simulator.h"

using namespace plait::gpu;

struct cublasContext {
  ContextHandle context;
  StreamHandle stream;
};

namespace {

constexpr Status kBlasNotInitialized = 1, kBlasInvalidValue = 7, kBlasExecutionFailed = 13,
                 kBlasNotSupported = 15;

ContextHandle context_of_this_thread() {
  ContextHandle context = nullptr;
  simulator::driver().cuCtxGetCurrent(&context);
  return context;
}

// A batch of column-major matrices.
struct Matrices {
  Address address;
  int type;
  long long rows, columns, leading, stride;

  size_t item_bytes() const { return type == kFloat16 ? 2 : type == kFloat32 ? 4 : 8; }

  Address at(long long matrix, long long row, long long column) const {
    return address + (matrix * stride + column * leading + row) * item_bytes();
  }

  bool is_valid() const { return rows >= 0 && columns >= 0 && leading >= std::max(rows, 1LL); }

  double load(long long matrix, long long row, long long column) const {
    const Address place = at(matrix, row, column);
    if (type == kFloat16) return *reinterpret_cast<_Float16*>(place);
    return type == kFloat32 ? *reinterpret_cast<float*>(place) : *reinterpret_cast<double*>(place);
  }

  void store(long long matrix, long long row, long long column, double value) const {
    const Address place = at(matrix, row, column);
    if (type == kFloat16) *reinterpret_cast<_Float16*>(place) = static_cast<float>(value);
    if (type == kFloat32) *reinterpret_cast<float*>(place) = value;
    if (type == kFloat64) *reinterpret_cast<double*>(place) = value;
  }

  // Throws if they cannot be touched, so that nothing is computed on memory that is not there.
  void add_touches(int batch, bool writes, std::vector<simulator::Touch>& touches) const {
    if (rows == 0 || columns == 0) return;
    if (address % item_bytes()) throw std::runtime_error("a matrix is misaligned");
    const auto allocation = simulator::find_allocation(address);
    const bool is_dense = leading == rows;
    const size_t bytes = rows * (is_dense ? columns : 1) * item_bytes();
    for (int matrix = 0; matrix < batch; ++matrix) {
      for (long long column = 0; column < (is_dense ? 1 : columns); ++column) {
        const Address first = at(matrix, 0, column);
        if (!allocation || first < allocation->address ||
            first + bytes > allocation->address + allocation->bytes) {
          throw std::runtime_error("a matrix is not inside an allocation");
        }
        touches.push_back({first, bytes, writes});
      }
    }
  }
};

struct Product {
  Matrices a, b, c;
  bool transposes_a, transposes_b;
  int inner, batch;
  double alpha, beta;

  // With a beta of zero, `c` is not read, so it may hold NaN.
  std::vector<simulator::Touch> operator()() const {
    std::vector<simulator::Touch> touches;
    a.add_touches(batch, false, touches);
    b.add_touches(batch, false, touches);
    c.add_touches(batch, true, touches);
    for (int matrix = 0; matrix < batch; ++matrix) {
      for (long long j = 0; j < c.columns; ++j) {
        for (long long i = 0; i < c.rows; ++i) {
          const double before = beta == 0 ? 0 : beta * c.load(matrix, i, j);
          c.store(matrix, i, j, alpha * dot(matrix, i, j) + before);
        }
      }
    }
    return touches;
  }

  double dot(int matrix, long long i, long long j) const {
    double sum = 0;
    for (int k = 0; k < inner; ++k) {
      sum += (transposes_a ? a.load(matrix, k, i) : a.load(matrix, i, k)) *
             (transposes_b ? b.load(matrix, j, k) : b.load(matrix, k, j));
    }
    return sum;
  }
};

bool is_supported(int inputs, int output, int compute_type) {
  if (compute_type == kComputeFloat64) return inputs == kFloat64 && output == kFloat64;
  if (compute_type != kComputeFloat32) return false;
  if (inputs == kFloat16) return output == kFloat16 || output == kFloat32;
  return inputs == kFloat32 && output == kFloat32;
}

}  // namespace

#define PLAIT_DECLARE_BLAS(name, ...) extern "C" Status name(__VA_ARGS__);
PLAIT_BLAS_FUNCTIONS(PLAIT_DECLARE_BLAS)

Status cublasCreate_v2(BlasHandle* handle) {
  if (!context_of_this_thread()) return kBlasNotInitialized;
  *handle = new cublasContext{context_of_this_thread(), nullptr};
  return kSuccess;
}

Status cublasSetStream_v2(BlasHandle handle, StreamHandle stream) {
  if (!handle) return kBlasNotInitialized;
  handle->stream = stream;
  return kSuccess;
}

Status cublasSetMathMode(BlasHandle handle, int mode) {
  constexpr int kLastMode = 4;
  if (!handle) return kBlasNotInitialized;
  const int base = mode & ~kFullPrecisionReductions;
  return base >= 0 && base <= kLastMode ? kSuccess : kBlasInvalidValue;
}

Status cublasGemmStridedBatchedEx(BlasHandle handle, int operation_a, int operation_b, int m, int n,
                                  int k, const void* alpha, const void* a, int type_a,
                                  int leading_a, long long stride_a, const void* b, int type_b,
                                  int leading_b, long long stride_b, const void* beta, void* c,
                                  int type_c, int leading_c, long long stride_c, int batch,
                                  int compute_type, int algorithm) {
  if (!handle) return kBlasNotInitialized;
  for (const int operation : {operation_a, operation_b}) {
    if (operation != kNotTransposed && operation != kTransposed) return kBlasInvalidValue;
  }
  if (!alpha || !beta || batch < 0) return kBlasInvalidValue;
  if (type_a != type_b || !is_supported(type_a, type_c, compute_type)) return kBlasNotSupported;
  if (algorithm != kDefaultAlgorithm) return kBlasNotSupported;

  const auto factor = [&](const void* value) -> double {
    if (compute_type == kComputeFloat64) return *static_cast<const double*>(value);
    return *static_cast<const float*>(value);
  };
  const bool flips_a = operation_a == kTransposed, flips_b = operation_b == kTransposed;
  const Product product{
      .a = {Address(a), type_a, flips_a ? k : m, flips_a ? m : k, leading_a, stride_a},
      .b = {Address(b), type_b, flips_b ? n : k, flips_b ? k : n, leading_b, stride_b},
      .c = {Address(c), type_c, m, n, leading_c, stride_c},
      .transposes_a = flips_a,
      .transposes_b = flips_b,
      .inner = k,
      .batch = batch,
      .alpha = factor(alpha),
      .beta = factor(beta)};
  if (!product.a.is_valid() || !product.b.is_valid() || !product.c.is_valid()) {
    return kBlasInvalidValue;
  }
  if (m == 0 || n == 0 || batch == 0) return kSuccess;
  if (handle->context != context_of_this_thread()) return kBlasExecutionFailed;
  const Status status = simulator::enqueue(handle->stream, "cuBLAS's product", product);
  return status == kSuccess ? kSuccess : kBlasExecutionFailed;
}
