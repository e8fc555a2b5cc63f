"""Matrix products, which cuBLAS computes."""

from plait.ops.backends.gpu.records import Gemm, RecordedSteps
from plait.ops.core.dtypes import DType
from plait.ops.core.specs import Spec

MOST_MATRICES = 2**31 - 1  # cuBLAS counts them in an int


class ProductSteps(RecordedSteps):
    def factor_dtype(self, dtype: DType) -> DType:
        """The tensor cores take float16 as it is."""
        return dtype

    def matmul(self, a: Spec, b: Spec, out: Spec) -> None:
        batch = out.shape[0]
        for start in range(0, batch, MOST_MATRICES):
            count = min(MOST_MATRICES, batch - start)
            self.emitted.append(Gemm(*(each.narrow(0, start, count) for each in (a, b, out))))
