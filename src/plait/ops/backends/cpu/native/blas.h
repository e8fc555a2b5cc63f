// The routines of our private OpenBLAS, which `load_blas` finds.
#pragma once

#include <cstddef>

namespace plait {

// From the CBLAS standard.
inline constexpr int kRowMajor = 101, kAsIs = 111, kTransposed = 112;
inline constexpr int kUpper = 121, kLower = 122, kNonUnit = 131, kLeft = 141, kRight = 142;

template <class T>
struct Blas {
  static inline void (*gemm)(int order, int a_form, int b_form, int m, int n, int k, T alpha,
                             const T* a, int lda, const T* b, int ldb, T beta, T* c, int ldc);
  static inline void (*gemv)(int order, int form, int m, int n, T alpha, const T* a, int lda,
                             const T* x, int x_step, T beta, T* y, int y_step);
  static inline T (*dot)(int n, const T* x, int x_step, const T* y, int y_step);
  static inline void (*trsm)(int order, int side, int triangle, int form, int diagonal, int m,
                             int n, T alpha, const T* a, int lda, T* b, int ldb);

  // LAPACK's are Fortran's, and so see each of our matrices transposed.
  static inline void (*potrf)(const char* triangle, const int* n, T* a, const int* lda, int* info,
                              size_t triangle_length);
  static inline void (*getrf)(const int* m, const int* n, T* a, const int* lda, int* pivots,
                              int* info);
  static inline void (*gesv)(const int* n, const int* columns, T* a, const int* lda, int* pivots,
                             T* b, const int* ldb, int* info);
};

// One must exist, on the calling thread, whenever any of those routines is called.
class BlasCall {
 public:
  BlasCall();
  BlasCall(const BlasCall&) = delete;
  ~BlasCall();
};

}  // namespace plait
