// The routines of our private OpenBLAS, which `load_blas` finds.
#pragma once

#include <string>

namespace plait {

// From the CBLAS standard.
inline constexpr int kRowMajor = 101, kAsIs = 111, kTransposed = 112;

template <class T>
struct Blas {
  static inline void (*gemm)(int order, int a_form, int b_form, int m, int n, int k, T alpha,
                             const T* a, int lda, const T* b, int ldb, T beta, T* c, int ldc);
  static inline void (*gemv)(int order, int form, int m, int n, T alpha, const T* a, int lda,
                             const T* x, int x_step, T beta, T* y, int y_step);
  static inline T (*dot)(int n, const T* x, int x_step, const T* y, int y_step);
};

// The address of any of its routines, such as "dgetrf_". It needs the GIL.
void* find_in_blas(const std::string& name);

// One must exist, on the calling thread, whenever any of those routines is called.
class BlasCall {
 public:
  BlasCall();
  BlasCall(const BlasCall&) = delete;
  ~BlasCall();
};

}  // namespace plait
