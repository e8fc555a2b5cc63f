// Factorisations and triangular solves, in place on contiguous stacks of float32 or float64
// matrices, none of them empty. One thread takes a whole matrix.
#include <functional>

#include "ops/backends/cpu/native/blas.h"
#include "ops/backends/cpu/native/kernels.h"

namespace plait {
namespace {

class EachMatrix final : public RangeKernel {
 public:
  using Body = std::function<void(char* const* slots, int64_t index)>;

  // The work on a matrix is taken to be about its size times `side`.
  EachMatrix(nb::handle stack, int side, Body body) : body_(std::move(body)) {
    const Dims shape = shape_of(stack);
    cut(shape[0], 200 + static_cast<double>(shape[1] * shape[2]) * (2 + 0.05 * side));
  }

 private:
  void run_range(char* const* slots, int64_t begin, int64_t end) const override {
    const BlasCall call;
    for (int64_t index = begin; index < end; ++index) body_(slots, index);
  }

  Body body_;
};

struct Stack {
  explicit Stack(nb::handle spec)
      : place(spec),
        rows(static_cast<int>(shape_of(spec)[1])),
        columns(static_cast<int>(shape_of(spec)[2])) {}

  template <class T>
  T* at(char* const* slots, int64_t index) const {
    return place.in<T>(slots) + index * rows * columns;
  }

  Place place;
  int rows, columns;
};

// `body(T{}, slots, index)`, for the stack's type.
template <class Body>
Step for_each_matrix(nb::handle stack, int side, Body body) {
  using Typed = EachMatrix::Body;
  return make_step<EachMatrix>(stack, side,
                               dtype_of(stack) == DType::float32
                                   ? Typed(std::bind_front(body, float{}))
                                   : Typed(std::bind_front(body, double{})));
}

// In the words of ops/library/linalg/factorisations.py.
[[noreturn]] void fail(int64_t index, const char* what) {
  throw Fault{"ArgumentError", "matrix " + std::to_string(index) + " is " + what};
}

// Reads the lower triangle, and leaves the factor there with zeros above.
Step cholesky_step(nb::handle matrices) {
  const Stack a(matrices);
  return for_each_matrix(matrices, a.rows, [a]<class T>(T, char* const* slots, int64_t index) {
    T* matrix = a.at<T>(slots, index);
    const int n = a.rows;
    int info = 0;
    Blas<T>::potrf("U", &n, matrix, &n, &info, 1);
    if (info != 0) fail(index, "not positive definite");
    for (int64_t i = 0; i < n; ++i) std::fill(matrix + i * n + i + 1, matrix + (i + 1) * n, T{0});
  });
}

// Replaces `sides` by the solutions.
Step triangular_solve_step(nb::handle triangles, bool transpose, bool on_right, bool lower,
                           nb::handle sides) {
  const Stack a(triangles), b(sides);
  return for_each_matrix(sides, a.rows, [=]<class T>(T, char* const* slots, int64_t index) {
    Blas<T>::trsm(kRowMajor, on_right ? kRight : kLeft, lower ? kLower : kUpper,
                  transpose ? kTransposed : kAsIs, kNonUnit, b.rows, b.columns, 1,
                  a.at<T>(slots, index), a.rows, b.at<T>(slots, index), b.columns);
  });
}

// Uses up `matrices`. `work` has an int32 for each of their rows.
Step invert_step(nb::handle matrices, nb::handle work, nb::handle inverses) {
  const Stack a(matrices), pivots(work), b(inverses);
  return for_each_matrix(matrices, a.rows, [=]<class T>(T, char* const* slots, int64_t index) {
    T* inverse = b.at<T>(slots, index);
    const int n = a.rows;
    std::fill_n(inverse, int64_t{n} * n, T{0});
    for (int64_t i = 0; i < n; ++i) inverse[i * n + i] = 1;
    int info = 0;
    Blas<T>::gesv(&n, &n, a.at<T>(slots, index), &n, pivots.at<int>(slots, index), inverse, &n,
                  &info);
    if (info != 0) fail(index, "singular");
  });
}

// Leaves on each diagonal numbers whose product is the determinant. `work` is as above.
Step eliminate_step(nb::handle matrices, nb::handle work) {
  const Stack a(matrices), pivots(work);
  return for_each_matrix(matrices, a.rows, [=]<class T>(T, char* const* slots, int64_t index) {
    T* matrix = a.at<T>(slots, index);
    int* swapped_with = pivots.at<int>(slots, index);
    const int n = a.rows;
    int info = 0;
    Blas<T>::getrf(&n, &n, matrix, &n, swapped_with, &info);
    for (int64_t i = 0; i < n; ++i) {
      if (swapped_with[i] != i + 1) matrix[i * n + i] *= -1;
    }
  });
}

}  // namespace

void bind_lapack(nb::module_& module) {
  module.def("cholesky_step", cholesky_step);
  module.def("triangular_solve_step", triangular_solve_step);
  module.def("invert_step", invert_step);
  module.def("eliminate_step", eliminate_step);
}

}  // namespace plait
