// Runs lists of LAPACK calls, which ops/backends/cpu/lapack.py writes, on stacks of matrices.
#include <nanobind/stl/string.h>

#include <array>
#include <cmath>
#include <complex>
#include <utility>

#include "engine/native/failure.h"
#include "ops/backends/cpu/native/blas.h"
#include "ops/backends/cpu/native/kernels.h"
#include "ops/backends/cpu/native/transpose.h"

namespace plait {
namespace {

using Complex = std::complex<double>;

// The slot of the memory that each running chunk has to itself.
constexpr size_t kWorkspaceSlot = 1 << 30;

// An array, an integer, or the bytes of a constant. Fortran takes each by its address.
struct Argument {
  Argument(nb::handle token, size_t batch_axes) {
    if (PyBytes_Check(token.ptr())) {
      const auto given = nb::borrow<nb::bytes>(token);
      bytes.assign(given.c_str(), given.size());
    } else if (PyLong_Check(token.ptr())) {
      const int integer = nb::cast<int>(token);
      bytes.assign(reinterpret_cast<const char*>(&integer), sizeof integer);
    } else {
      is_array = true;
      place = Place(token);
      dtype = dtype_of(token);
      shape = shape_of(token);
      strides = strides_of(token);
      for (size_t axis = batch_axes; axis < shape.size(); ++axis) {
        sides[axis - batch_axes] = shape[axis];
        steps[axis - batch_axes] = strides[axis];
      }
    }
  }

  std::string bytes;
  bool is_array = false;
  Place place;
  DType dtype{};
  Dims shape, strides;
  std::array<int64_t, 2> sides{1, 1}, steps{};  // of one matrix; a vector is one column
};

// The arguments of one call, for matrix number `index`.
struct Given {
  template <class T>
  T& at(size_t argument, int64_t row = 0, int64_t column = 0) const {
    const auto [down, across] = arguments[argument].steps;
    return *reinterpret_cast<T*>(addresses[argument] + row * down + column * across);
  }

  const Argument* arguments;
  int64_t index;
  std::array<char*, 20> addresses;
};

// What LAPACK lacks. ---------------------------------------------------------------------------

// (source, out), with any strides.
template <class From, class To>
void copy(const Given& given) {
  const Argument &source = given.arguments[0], &out = given.arguments[1];
  const size_t inner = out.steps[1] == sizeof(To) && out.sides[1] > 1, outer = 1 - inner;
  const int64_t length = out.sides[inner], lines = out.sides[outer];
  const int64_t from_step = source.steps[inner], to_step = out.steps[inner];
  const Rows from{given.addresses[0], source.steps[outer]};
  const Rows to{given.addresses[1], out.steps[outer]};
  const bool is_plain = std::is_same_v<From, To> && to_step == sizeof(To);
  if (is_plain && sizeof(To) == 8 && from.pitch == 8 && from_step != 8) {
    return transpose<uint64_t>({from.data, from_step}, length, lines, to);
  }
  for (int64_t line = 0; line < lines; ++line) {
    const char* first = from.data + line * from.pitch;
    char* target = to.data + line * to.pitch;
    if (is_plain && from_step == to_step) {
      std::memcpy(target, first, static_cast<size_t>(length) * sizeof(To));
      continue;
    }
    for (int64_t i = 0; i < length; ++i) {
      *reinterpret_cast<To*>(target + i * to_step) =
          static_cast<To>(*reinterpret_cast<const From*>(first + i * from_step));
    }
  }
}

[[noreturn]] void fail(const Given& given, const std::string& what) {
  throw Fault{"LinAlgError", "matrix " + std::to_string(given.index) + " " + what};
}

// (a vector of LAPACK's `info`, what is wrong with the matrix unless they are all 0)
void check(const Given& given) {
  for (int64_t i = 0; i < given.arguments[0].sides[0]; ++i) {
    if (given.at<int>(0, i) != 0) fail(given, given.arguments[1].bytes);
  }
}

// (matrix)
template <class T>
void check_finite(const Given& given) {
  const auto [rows, columns] = given.arguments[0].sides;
  for (int64_t j = 0; j < columns; ++j) {
    for (int64_t i = 0; i < rows; ++i) {
      const T value = given.at<T>(0, i, j);
      if (value - value != T{0}) fail(given, "holds infinity or NaN");
    }
  }
}

// (diagonal, pivots) of `getrf`. Negates an element for each exchange of rows.
template <class T>
void sign_diagonal(const Given& given) {
  for (int64_t i = 0; i < given.arguments[0].sides[0]; ++i) {
    if (given.at<int>(1, i) != i + 1) given.at<T>(0, i) = -given.at<T>(0, i);
  }
}

// (factors, their product, its sign, the logarithm of its magnitude)
template <class T>
void multiply_out(const Given& given) {
  T product = 1, sign = 1;
  double logarithm = 0;
  bool is_in_range = true;
  for (int64_t i = 0; i < given.arguments[0].sides[0]; ++i) {
    const T factor = given.at<T>(0, i);
    if (factor == T{0}) {
      sign = 0, logarithm = -HUGE_VAL, is_in_range = false;
      break;
    }
    if constexpr (std::is_same_v<T, Complex>) {
      sign *= factor / std::abs(factor);
    } else if (factor < 0) {
      sign = -sign;
    }
    logarithm += std::log(std::abs(factor));
    product *= factor;
    is_in_range &= std::isnormal(std::abs(product));
  }
  // The product is the more accurate, unless a part of it overflowed or underflowed.
  given.at<T>(1) = is_in_range ? product : sign * std::exp(logarithm);
  given.at<T>(2) = sign;
  given.at<double>(3) = logarithm;
}

// (the eigenvalues' imaginary parts, the vectors from `dgeev`, complex vectors). For a conjugate
// pair, LAPACK gives a column of real parts and then one of imaginary parts.
void pair_vectors(const Given& given) {
  const int64_t side = given.arguments[0].sides[0];
  for (int64_t j = 0; j < side; ++j) {
    const bool is_pair = given.at<double>(0, j) != 0 && j + 1 < side;
    for (int64_t i = 0; i < side; ++i) {
      const Complex value(given.at<double>(1, i, j), is_pair ? given.at<double>(1, i, j + 1) : 0);
      given.at<Complex>(2, i, j) = value;
      if (is_pair) given.at<Complex>(2, i, j + 1) = std::conj(value);
    }
    j += is_pair;
  }
}

using OwnRoutine = void (*)(const Given&);

// As in LAPACK, a name starts with the letter of its dtype. That of a copy has two.
constexpr std::pair<std::string_view, OwnRoutine> kOwnRoutines[] = {
    {"ss_copy", copy<float, float>},
    {"sd_copy", copy<float, double>},
    {"ds_copy", copy<double, float>},
    {"dd_copy", copy<double, double>},
    {"cz_copy", copy<std::complex<float>, Complex>},
    {"zc_copy", copy<Complex, std::complex<float>>},
    {"zz_copy", copy<Complex, Complex>},
    {"i_check", check},
    {"d_check_finite", check_finite<double>},
    {"z_check_finite", check_finite<Complex>},
    {"s_sign_diagonal", sign_diagonal<float>},
    {"d_sign_diagonal", sign_diagonal<double>},
    {"z_sign_diagonal", sign_diagonal<Complex>},
    {"d_multiply_out", multiply_out<double>},
    {"z_multiply_out", multiply_out<Complex>},
    {"d_pair_vectors", pair_vectors},
};

// Running the calls. ---------------------------------------------------------------------------

class Call {
 public:
  explicit Call(const std::string& name) {
    for (const auto& [own_name, routine] : kOwnRoutines) {
      if (name == own_name) own_ = routine;
    }
    if (!own_) fortran_ = find_in_blas(name + "_");
  }

  void add(Argument argument) {
    if (arguments_.size() == Given().addresses.size())
      throw std::length_error("too many arguments");
    arguments_.push_back(std::move(argument));
  }

  void run(char* const* slots, char* workspace, int64_t index, const Dims& position) const {
    Given given;
    given.arguments = arguments_.data();
    given.index = index;
    // After its arguments, a routine takes the length of each of its flags, and ignores the rest.
    given.addresses.fill(reinterpret_cast<char*>(1));
    for (size_t i = 0; i < arguments_.size(); ++i) {
      const Argument& each = arguments_[i];
      char*& address = given.addresses[i];
      if (!each.is_array) {
        address = const_cast<char*>(each.bytes.data());
      } else if (each.place.slot == kWorkspaceSlot) {
        address = workspace + each.place.offset;
      } else {
        address = each.place.in(slots);
        for (size_t axis = 0; axis < position.size(); ++axis) {
          address += position[axis] * each.strides[axis];
        }
      }
    }
    if (own_) return own_(given);
    std::apply([&](auto... all) { reinterpret_cast<void (*)(decltype(all)...)>(fortran_)(all...); },
               given.addresses);
  }

 private:
  OwnRoutine own_ = nullptr;
  void* fortran_ = nullptr;
  std::vector<Argument> arguments_;
};

class Workspace {
 public:
  explicit Workspace(int64_t bytes)
      : bytes_(bytes), data_(bytes > int64_t{sizeof small_} ? host_pool.allocate(bytes) : small_) {
    if (!data_) throw out_of_memory(bytes);
  }
  Workspace(const Workspace&) = delete;
  ~Workspace() {
    if (data_ != small_) host_pool.release(data_, bytes_);
  }

  char* data() const { return data_; }

 private:
  alignas(kAlignment) char small_[8192];
  int64_t bytes_;
  char* data_;
};

// Runs each job, which is a list of calls, for each matrix. One thread takes a whole job.
class Jobs final : public RangeKernel {
 public:
  // In `tokens`, None starts a job, a name starts a call, and the rest are arguments. Each array
  // starts with the same `batch_axes` axes. `item_cost` is for one job on one matrix.
  Jobs(size_t batch_axes, double item_cost, int64_t workspace_bytes, const nb::args& tokens)
      : workspace_bytes_(workspace_bytes) {
    for (const nb::handle token : tokens) {
      if (token.is_none()) {
        jobs_.emplace_back();
      } else if (PyUnicode_Check(token.ptr())) {
        jobs_.at(jobs_.size() - 1).emplace_back(nb::cast<std::string>(token));
      } else {
        Argument argument(token, batch_axes);
        while (argument.is_array && batch_.size() < batch_axes) {
          batch_.push_back(argument.shape[batch_.size()]);
        }
        jobs_.back().back().add(std::move(argument));
      }
    }
    int64_t items = std::ssize(jobs_);
    for (const int64_t size : batch_) items *= size;
    cut(items, item_cost);
  }

 private:
  void run_range(char* const* slots, int64_t begin, int64_t end) const override {
    const Workspace workspace(workspace_bytes_);
    const BlasCall blas;
    Dims position = batch_;
    for (int64_t item = begin; item < end; ++item) {
      const int64_t index = item / std::ssize(jobs_);
      int64_t rest = index;
      for (size_t axis = batch_.size(); axis-- > 0; rest /= batch_[axis]) {
        position[axis] = rest % batch_[axis];
      }
      for (const Call& call : jobs_[static_cast<size_t>(item % std::ssize(jobs_))]) {
        call.run(slots, workspace.data(), index, position);
      }
    }
  }

  std::vector<std::vector<Call>> jobs_;
  Dims batch_;
  int64_t workspace_bytes_;
};

}  // namespace

void bind_lapack(nb::module_& module) {
  module.attr("WORKSPACE_SLOT") = kWorkspaceSlot;
  module.def("lapack_step", [](size_t axes, double cost, int64_t bytes, const nb::args& tokens) {
    return make_step<Jobs>(axes, cost, bytes, tokens);
  });
}

}  // namespace plait
