"""The real CuPy on the stand-in driver, and the tests that need it. Run `make test-cupy`.

CuPy's wheel cannot start on a stand-in driver, because the CUDA runtime that is linked into it uses
the driver's private tables. So its one module that wraps the runtime is built again from CuPy's
source, on a runtime of ours. The rest of the wheel is used as it is.
"""
