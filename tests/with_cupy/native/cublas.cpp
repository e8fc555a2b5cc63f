// The routines of cuBLAS that Plait reaches through CuPy, added to those that it calls itself.
#include "../../stand_in/native/cublas.cpp"

#include "matrices.h"

namespace {

using namespace stand_in;

Status run(BlasHandle handle, const char* name, simulator::HostFunction work) {
  if (handle->context != context_of_this_thread()) return kBlasExecutionFailed;
  return simulator::enqueue(handle->stream, name, std::move(work)) ? kBlasExecutionFailed : 0;
}

// Runs `body(i, touches)` for each matrix. `tables` are the arrays of addresses that it reads.
template <class T, class Body>
Status run_batch(BlasHandle handle, const char* name, int count, std::vector<T**> tables,
                 Body body) {
  if (count < 0) return kBlasInvalidValue;
  return run(handle, name, [=] {
    Touches touches;
    for (T** table : tables) touches.push_back(touch(table, count, false));
    for (int i = 0; i < count; ++i) body(i, touches);
    return touches;
  });
}

struct TriangularSystem {
  int side, triangle, form, diagonal, m, n, leading_a, leading_b;

  int order() const { return side == kLeft ? m : n; }
  bool is_valid() const { return leading_a >= order() && leading_b >= m; }

  template <class T>
  void solve(T alpha, T* first_a, T* first_b, Touches& touches) const {
    auto a = matrix(first_a, order(), order(), leading_a), b = matrix(first_b, m, n, leading_b);
    touches.insert(touches.end(), {a.touched(false), b.touched(true)});
    for (long i = 0; i < long{m} * n; ++i) b(i % m, i / m) *= alpha;
    const bool is_turned = (form != kNotTransposed) != (side != kLeft);
    substitute(is_turned ? a.transposed() : a, (triangle == kLower) != is_turned,
               diagonal != kNonUnit, side == kLeft ? b : b.transposed());
  }
};

template <class T>
Status trsm(BlasHandle handle, TriangularSystem system, T alpha, T* a, T* b) {
  if (!system.is_valid()) return kBlasInvalidValue;
  return run_batch<T>(handle, "trsm", 1, {},
                      [=](int, Touches& touches) { system.solve(alpha, a, b, touches); });
}

template <class T>
Status trsm_batched(BlasHandle handle, TriangularSystem system, T alpha, T** a, T** b, int count) {
  if (!system.is_valid()) return kBlasInvalidValue;
  return run_batch<T>(handle, "trsmBatched", count, {a, b},
                      [=](int i, Touches& touches) { system.solve(alpha, a[i], b[i], touches); });
}

template <class T>
Status getrf_batched(BlasHandle handle, int n, T** firsts, int leading, int* pivots, int* info,
                     int count) {
  if (leading < n) return kBlasInvalidValue;
  return run_batch<T>(handle, "getrfBatched", count, {firsts}, [=](long i, Touches& touches) {
    const auto a = matrix(firsts[i], n, n, leading);
    info[i] = factorise(a, pivots + i * n);
    touches.insert(touches.end(),
                   {a.touched(true), touch(pivots + i * n, n, true), touch(info + i, 1, true)});
  });
}

template <class T>
Status getri_batched(BlasHandle handle, int n, T** factors, int leading, int* pivots, T** inverses,
                     int leading_out, int* info, int count) {
  if (leading < n || leading_out < n) return kBlasInvalidValue;
  const auto invert = [=](long i, Touches& touches) {
    const auto lu = matrix(factors[i], n, n, leading), out = matrix(inverses[i], n, n, leading_out);
    for (long k = 0; k < long{n} * n; ++k) out(k % n, k / n) = k % n == k / n;
    solve(lu, pivots + i * n, out);
    info[i] = 0;
    touches.insert(touches.end(), {lu.touched(false), touch(pivots + i * n, n, false),
                                   out.touched(true), touch(info + i, 1, true)});
  };
  return run_batch<T>(handle, "getriBatched", count, {factors, inverses}, invert);
}

}  // namespace

extern "C" {

Status cublasDestroy_v2(BlasHandle handle) { return delete handle, 0; }

#define ROUTINES(letter, T)                                                                        \
  Status cublas##letter##trsm_v2(BlasHandle h, int side, int uplo, int form, int diag, int m,      \
                                 int n, T* alpha, T* a, int lda, T* b, int ldb) {                  \
    return trsm(h, {side, uplo, form, diag, m, n, lda, ldb}, *alpha, a, b);                        \
  }                                                                                                \
  Status cublas##letter##trsmBatched(BlasHandle h, int side, int uplo, int form, int diag, int m,  \
                                     int n, T* alpha, T** a, int lda, T** b, int ldb, int count) { \
    return trsm_batched(h, {side, uplo, form, diag, m, n, lda, ldb}, *alpha, a, b, count);         \
  }                                                                                                \
  Status cublas##letter##getrfBatched(BlasHandle h, int n, T** a, int lda, int* pivots, int* info, \
                                      int count) {                                                 \
    return getrf_batched(h, n, a, lda, pivots, info, count);                                       \
  }                                                                                                \
  Status cublas##letter##getriBatched(BlasHandle h, int n, T** a, int lda, int* pivots, T** c,     \
                                      int ldc, int* info, int count) {                             \
    return getri_batched(h, n, a, lda, pivots, c, ldc, info, count);                               \
  }

ROUTINES(S, float)
ROUTINES(D, double)
}
