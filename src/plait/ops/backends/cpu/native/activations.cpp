// The steps that run the activations and the softmaxes in `vector/`.
#include "ops/backends/cpu/native/instruction_sets.h"
#include "ops/backends/cpu/native/loop.h"

namespace plait {
namespace {

using namespace vector;

constexpr npy_intp kStaged = 256;   // strided elements that are made contiguous at once
constexpr double kStripCost = 25;   // nanoseconds for the reductions and divisions that end a row
constexpr double kStrideCost = 10;  // nanoseconds for each row of a tile of columns

// Calls `body` with the `Routines` for a dtype.
auto with_routines(std::string_view instruction_set, DType dtype, auto body) {
  if (dtype == DType::float32) return body(routines_for<float>(instruction_set));
  if (dtype == DType::float64) return body(routines_for<double>(instruction_set));
  throw std::invalid_argument("no routines for this dtype");
}

const auto& named(const auto& routines, std::string_view name) {
  for (const auto& routine : routines) {
    if (routine.name == name) return routine;
  }
  throw std::invalid_argument("no such routine");
}

// The operands are the head, if there is one, the data and the output.
template <class T, int kInputs>
void element_loop(char** operands, const npy_intp* count, const npy_intp* strides, void* routine) {
  const auto run = static_cast<const ElementRoutine<T>*>(routine)->run;
  const auto is_strided = [&](int i) { return strides[i] != sizeof(T); };
  const bool is_staged = is_strided(0) || is_strided(kInputs - 1) || is_strided(kInputs);
  const npy_intp most = is_staged ? kStaged : *count;
  alignas(64) T staged[kInputs + 1][kStaged];
  for (npy_intp done = 0; done < *count; done += most) {
    const npy_intp n = std::min(most, *count - done);
    const auto element = [&](int i, npy_intp j) -> T& {
      return element_at<T>(operands[i], strides[i], done + j);
    };
    T* at[kInputs + 1];
    for (int i = 0; i <= kInputs; ++i) {
      at[i] = is_strided(i) ? staged[i] : &element(i, 0);
      if (i == kInputs || !is_strided(i)) continue;
      for (npy_intp j = 0; j < n; ++j) staged[i][j] = element(i, j);
    }
    run(at[kInputs - 1], at[0], at[kInputs], n);
    if (!is_strided(kInputs)) continue;
    for (npy_intp j = 0; j < n; ++j) element(kInputs, j) = staged[kInputs][j];
  }
}

template <class T>
Loop loop_of(const ElementRoutine<T>& routine) {
  const bool has_head = std::string_view(routine.name).ends_with("_backward");
  return Loop{has_head ? element_loop<T, 2> : element_loop<T, 1>, routine.cost * sizeof(T),
              std::make_shared<ElementRoutine<T>>(routine)}
      .fusible();
}

Loop vector_loop(std::string_view instruction_set, std::string_view name, nb::handle dtype) {
  return with_routines(instruction_set, dtype_from(dtype),
                       [&](const auto& all) { return loop_of(named(all.elements, name)); });
}

// For float64.
Loop circular_loop(std::string_view instruction_set, std::string_view name) {
  return loop_of(named(set_named(instruction_set).circular, name));
}

// An operand that may be None.
struct OptionalPlace {
  explicit OptionalPlace(nb::handle spec) : is_given(!spec.is_none()) {
    if (is_given) place = Place(spec);
  }

  template <class T>
  T* in(char* const* slots) const {
    return is_given ? place.in<T>(slots) : nullptr;
  }

  bool is_given;
  Place place;
};

template <class T>
class Softmax final : public RangeKernel {
 public:
  Softmax(SoftmaxRoutine<T> routine, Phase phase, double scale, nb::handle head, nb::handle data,
          nb::handle lengths, nb::handle summaries, nb::handle out)
      : routine_(routine),
        data_(data),
        out_(out),
        head_(head),
        lengths_(lengths),
        summaries_(summaries) {
    using Limits = std::numeric_limits<T>;
    const Dims shape = shape_of(data);
    const int64_t outer = shape[0], length = shape[1], inner = shape[2];
    const int64_t segments = summaries_.is_given ? shape_of(summaries)[2] : 1;
    const double size = std::clamp<double>(std::fabs(scale), Limits::min(), Limits::max());
    work_ = {phase, length, inner, segments, T(scale < 0 ? -1 : 1), static_cast<T>(size)};
    totals_offset_ = outer * segments * inner;

    const auto columns = static_cast<double>(std::min(inner, kTileColumns));
    const double element_cost = routine.cost * sizeof(T);
    const double row_cost = inner == 1 ? element_cost : kStrideCost + 2 * element_cost * columns;
    const double item_cost = row_cost * static_cast<double>(length / segments);
    cut(outer * segments * ceil_div(inner, kTileColumns),
        item_cost + std::min(kStripCost, 2 * item_cost));
  }

 private:
  void run_range(char* const* slots, int64_t begin, int64_t end) const override {
    SoftmaxWork<T> work = work_;
    work.data = data_.in<T>(slots);
    work.head = head_.in<T>(slots);
    work.lengths = lengths_.in<int64_t>(slots);
    work.maxima = summaries_.in<T>(slots);
    work.totals = work.maxima ? work.maxima + totals_offset_ : nullptr;
    work.out = out_.in<T>(slots);
    routine_.run(work, begin, end);
  }

  SoftmaxRoutine<T> routine_;
  Place data_, out_;
  OptionalPlace head_, lengths_, summaries_;
  SoftmaxWork<T> work_;
  int64_t totals_offset_;
};

// `summaries` is scratch of shape (2, outer, segments, inner), or None if rows are not split.
nb::list softmax_steps(std::string_view instruction_set, std::string_view name, double scale,
                       nb::handle head, nb::handle data, nb::handle lengths, nb::handle summaries,
                       nb::handle out) {
  return with_routines(instruction_set, dtype_of(out), [&]<class T>(const Routines<T>& all) {
    nb::list steps;
    for (const Phase phase : {Phase::whole, Phase::summarise, Phase::finish}) {
      if ((phase == Phase::whole) != summaries.is_none()) continue;
      steps.append(make_step<Softmax<T>>(named(all.softmaxes, name), phase, scale, head, data,
                                         lengths, summaries, out));
    }
    return steps;
  });
}

}  // namespace

void bind_activations(nb::module_& module) {
  module.def("instruction_sets", [] {
    nb::list names;
    for (const auto& set : usable_sets()) names.append(set.first);
    return names;
  });
  module.def("vector_loop", vector_loop);
  module.def("circular_loop", circular_loop);
  module.def("softmax_steps", softmax_steps, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
             nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg());
}

}  // namespace plait
