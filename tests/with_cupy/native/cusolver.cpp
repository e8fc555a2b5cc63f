// The routines of cuSOLVER that Plait's factorisations reach. Each is work on a simulated stream.
#include "matrices.h"

namespace {

using namespace stand_in;

constexpr int kInvalidValue = 3, kExecutionFailed = 6;

struct Handle {
  plait::gpu::StreamHandle stream = nullptr;
};

int run(Handle* handle, const char* name, plait::gpu::simulator::HostFunction work) {
  return plait::gpu::simulator::enqueue(handle->stream, name, std::move(work)) == 0
             ? 0
             : kExecutionFailed;
}

int size_of_work(int n, int leading, int* size) {
  *size = 3 * n;
  return leading < n ? kInvalidValue : 0;
}

template <class T>
int potrf(Handle* handle, int triangle, int n, T* first, int leading, T* work, int size,
          int* info) {
  if (leading < n || size < 3 * n) return kInvalidValue;
  return run(handle, "potrf", [=]() -> Touches {
    const auto a = matrix(first, n, n, leading);
    *info = cholesky(a, triangle);
    return {a.touched(true), touch(work, size, true), touch(info, 1, true)};
  });
}

template <class T>
int potrf_batched(Handle* handle, int triangle, int n, T** firsts, int leading, int* info,
                  int count) {
  if (leading < n || count < 1) return kInvalidValue;
  return run(handle, "potrfBatched", [=] {
    Touches touches{touch(firsts, count, false), touch(info, count, true)};
    for (int i = 0; i < count; ++i) {
      const auto a = matrix(firsts[i], n, n, leading);
      info[i] = cholesky(a, triangle);
      touches.push_back(a.touched(true));
    }
    return touches;
  });
}

template <class T>
int getrf(Handle* handle, int m, int n, T* first, int leading, T* work, int* pivots, int* info) {
  if (leading < n || m != n) return kInvalidValue;
  return run(handle, "getrf", [=]() -> Touches {
    const auto a = matrix(first, n, n, leading);
    *info = factorise(a, pivots);
    return {a.touched(true), touch(work, 3 * n, true), touch(pivots, n, true),
            touch(info, 1, true)};
  });
}

template <class T>
int getrs(Handle* handle, int form, int n, int columns, T* factors, int leading, int* pivots,
          T* sides, int leading_of_sides, int* info) {
  if (form != kNotTransposed || leading < n || leading_of_sides < n) return kInvalidValue;
  return run(handle, "getrs", [=]() -> Touches {
    const auto lu = matrix(factors, n, n, leading), b = matrix(sides, n, columns, leading_of_sides);
    solve(lu, pivots, b);
    *info = 0;
    return {lu.touched(false), touch(pivots, n, false), b.touched(true), touch(info, 1, true)};
  });
}

}  // namespace

extern "C" {

int cusolverDnCreate(Handle** handle) { return *handle = new Handle, 0; }
int cusolverDnDestroy(Handle* handle) { return delete handle, 0; }
int cusolverDnSetStream(Handle* handle, plait::gpu::StreamHandle stream) {
  return handle->stream = stream, 0;
}

#define ROUTINES(letter, T)                                                                   \
  int cusolverDn##letter##potrf_bufferSize(Handle*, int, int n, T*, int lda, int* size) {     \
    return size_of_work(n, lda, size);                                                        \
  }                                                                                           \
  int cusolverDn##letter##getrf_bufferSize(Handle*, int, int n, T*, int lda, int* size) {     \
    return size_of_work(n, lda, size);                                                        \
  }                                                                                           \
  int cusolverDn##letter##potrf(Handle* h, int uplo, int n, T* a, int lda, T* work, int size, \
                                int* info) {                                                  \
    return potrf(h, uplo, n, a, lda, work, size, info);                                       \
  }                                                                                           \
  int cusolverDn##letter##potrfBatched(Handle* h, int uplo, int n, T** a, int lda, int* info, \
                                       int count) {                                           \
    return potrf_batched(h, uplo, n, a, lda, info, count);                                    \
  }                                                                                           \
  int cusolverDn##letter##getrf(Handle* h, int m, int n, T* a, int lda, T* work, int* pivots, \
                                int* info) {                                                  \
    return getrf(h, m, n, a, lda, work, pivots, info);                                        \
  }                                                                                           \
  int cusolverDn##letter##getrs(Handle* h, int form, int n, int columns, T* a, int lda,       \
                                int* pivots, T* b, int ldb, int* info) {                      \
    return getrs(h, form, n, columns, a, lda, pivots, b, ldb, info);                          \
  }

ROUTINES(S, float)
ROUTINES(D, double)
}
