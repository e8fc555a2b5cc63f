// CuPy's runtime module includes this header, which NVIDIA ships in a package of its own.
extern "C" cudaError_t cudaProfilerStart();
extern "C" cudaError_t cudaProfilerStop();
