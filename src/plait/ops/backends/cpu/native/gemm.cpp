// Matrix products by a single-threaded BLAS, on tiles that our own threads share.
#include "ops/backends/cpu/native/blas.h"
#include "ops/backends/cpu/native/kernels.h"

namespace plait {
namespace {

// Each tile packs its own rows and columns of the operands, so smaller tiles repeat more work.
constexpr int64_t kTileSide = 512;
constexpr int64_t kVectorTileSide = 4096;
constexpr double kSplitAboveCost = 200'000;

// A stack of vectors, or of matrices with unit stride along their rows or their columns. Strides
// are in elements.
struct Matrices {
  Matrices(nb::handle spec, int64_t itemsize) : place(spec) {
    const Dims shape = shape_of(spec), strides = strides_of(spec);
    batch_stride = strides[0] / itemsize;
    row_stride = strides[1] / itemsize;
    column_stride = strides[2] / itemsize;
    const bool as_is =
        (column_stride == 1 || shape[2] == 1) && (row_stride >= shape[2] || shape[1] == 1);
    form = as_is ? kAsIs : kTransposed;
    leading = static_cast<int>(as_is ? (shape[1] == 1 ? shape[2] : row_stride)
                                     : (shape[2] == 1 ? shape[1] : column_stride));
  }

  template <class T>
  T* at(char* const* slots, int64_t batch, int64_t row, int64_t column) const {
    return place.in<T>(slots) + batch * batch_stride + row * row_stride + column * column_stride;
  }

  Place place;
  int64_t batch_stride, row_stride, column_stride;
  int form, leading;
};

// (batch, m, k) times (batch, k, n), none of them empty. If the output has several matrices for
// each pair, they are the products over so many parts of k.
template <class T>
class Gemm final : public RangeKernel {
 public:
  Gemm(nb::handle a, nb::handle b, nb::handle c)
      : a_(a, sizeof(T)), b_(b, sizeof(T)), c_(c, sizeof(T)) {
    const Dims shape = shape_of(c);
    m_ = shape[1];
    n_ = shape[2];
    k_ = shape_of(a)[2];
    parts_ = shape[0] / shape_of(a)[0];
    depth_ = k_ / parts_;  // the last part also takes the remainder
    // A product with a vector packs nothing, and is quickest on long rows.
    const int64_t side = is_by_vector() ? kVectorTileSide : kTileSide;
    tile_rows_ = ceil_div(m_, ceil_div(m_, side));
    tile_columns_ = ceil_div(n_, ceil_div(n_, side));
    // A costly product that fits one tile is still worth four, so that it can use several cores.
    const double worth = is_by_vector() ? kChunkCost : kSplitAboveCost;
    while (shape[0] * row_tiles() * column_tiles() < 4 && tile_cost() > worth) {
      int64_t& longer = tile_rows_ >= tile_columns_ ? tile_rows_ : tile_columns_;
      if (longer < 128) break;
      longer = ceil_div(longer, 2);
    }
    cut(shape[0] * row_tiles() * column_tiles(), tile_cost());
  }

 private:
  int64_t row_tiles() const { return ceil_div(m_, tile_rows_); }
  int64_t column_tiles() const { return ceil_div(n_, tile_columns_); }
  bool is_by_vector() const { return m_ == 1 || n_ == 1; }

  double tile_cost() const {
    const auto m = static_cast<double>(tile_rows_), n = static_cast<double>(tile_columns_);
    const double byte_cost = is_by_vector() ? (m + n) * 0.02 : m * n * 0.008 + (m + n) * 0.04;
    return 100 + static_cast<double>(depth_) * sizeof(T) * byte_cost;
  }

  void run_range(char* const* slots, int64_t begin, int64_t end) const override {
    const BlasCall call;
    for (int64_t tile = begin; tile < end; ++tile) {
      const int64_t column = tile % column_tiles() * tile_columns_;
      const int64_t row = tile / column_tiles() % row_tiles() * tile_rows_;
      const int64_t matrix = tile / column_tiles() / row_tiles();
      const int64_t batch = matrix / parts_, part = matrix % parts_, skipped = part * depth_;
      multiply(static_cast<int>(std::min(tile_rows_, m_ - row)),
               static_cast<int>(std::min(tile_columns_, n_ - column)),
               static_cast<int>(part + 1 == parts_ ? k_ - skipped : depth_),
               a_.at<T>(slots, batch, row, skipped), b_.at<T>(slots, batch, skipped, column),
               c_.at<T>(slots, matrix, row, column));
    }
  }

  void multiply(int m, int n, int k, const T* a, const T* b, T* c) const {
    const int a_step = k == 1 ? 1 : static_cast<int>(a_.column_stride);
    const int b_step = k == 1 ? 1 : static_cast<int>(b_.row_stride);
    const auto by_vector = [&](const T* matrix, int leading, bool is_along_k, int count, const T* x,
                               int step) {
      std::fill_n(c, count, T{0});  // some versions multiply what is there by zero, NaN too
      Blas<T>::gemv(kRowMajor, is_along_k ? kAsIs : kTransposed, is_along_k ? count : k,
                    is_along_k ? k : count, 1, matrix, leading, x, step, 1, c, 1);
    };
    if (m_ == 1 && n_ == 1) {
      *c = Blas<T>::dot(k, a, a_step, b, b_step);
    } else if (n_ == 1) {
      by_vector(a, a_.leading, a_.form == kAsIs, m, b, b_step);
    } else if (m_ == 1) {
      by_vector(b, b_.leading, b_.form == kTransposed, n, a, a_step);
    } else {
      Blas<T>::gemm(kRowMajor, a_.form, b_.form, m, n, k, 1, a, a_.leading, b, b_.leading, 0, c,
                    c_.leading);
    }
  }

  Matrices a_, b_, c_;
  int64_t m_, n_, k_, parts_, depth_, tile_rows_, tile_columns_;
};

}  // namespace

void bind_gemm(nb::module_& module) {
  module.def("gemm_step", [](nb::handle a, nb::handle b, nb::handle c) {
    return dtype_of(c) == DType::float32 ? make_step<Gemm<float>>(a, b, c)
                                         : make_step<Gemm<double>>(a, b, c);
  });
}

}  // namespace plait
