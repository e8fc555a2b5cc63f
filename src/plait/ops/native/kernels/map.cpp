// Runs a loop over operands of one shape and any strides.
#include "ops/native/kernels/loop.h"

namespace plait {
namespace {

constexpr int64_t kChunkUnit = 64;  // elements; so that threads do not share a cache line
constexpr double kRowCost = 5;      // of one call of the loop
constexpr double kStridedCost = 1;  // for an element, when the loop cannot use vectors

template <size_t kMostOperands>
class Map final : public RangeKernel {
 public:
  Map(Loop loop, nb::args operands) : loop_(std::move(loop)), operands_(operands.size()) {
    if (operands_ > kMostOperands) throw std::invalid_argument("too many operands for a map");
    const Dims shape = shape_of(operands[0]);
    std::array<Dims, kMostOperands> strides;
    Strides itemsizes{};
    for (size_t i = 0; i < operands_; ++i) {
      if (!std::ranges::equal(shape_of(operands[i]), shape)) {
        throw std::invalid_argument("the operands of a map differ in shape");
      }
      places_[i] = Place(operands[i]);
      strides[i] = strides_of(operands[i]);
      itemsizes[i] = with_type(dtype_of(operands[i]), []<class T>() { return sizeof(T); });
    }

    int64_t size = 1;
    for (size_t axis = shape.size(); axis-- > 0;) {
      Strides along{};
      for (size_t i = 0; i < operands_; ++i) along[i] = strides[i][axis];
      if (shape[axis] > 1) add_outer_axis({shape[axis], along});
      size *= shape[axis];
    }
    if (axes_.empty()) axes_.push_back({1, itemsizes});

    const Axis& inner = axes_.front();
    double element_cost = loop_.cost + kRowCost / static_cast<double>(inner.size);
    for (size_t i = 0; i < operands_; ++i) {
      if (inner.strides[i] != itemsizes[i] && inner.strides[i] != 0) element_cost += kStridedCost;
    }
    cut(size, element_cost, loop_.in_order ? std::max<int64_t>(size, 1) : kChunkUnit);
  }

 private:
  using Strides = std::array<npy_intp, kMostOperands>;
  struct Axis {
    int64_t size;
    Strides strides;
  };

  // An axis that continues the previous one in every operand is merged with it.
  void add_outer_axis(const Axis& outer) {
    const auto continues = [&](const Axis& inner) {
      return std::ranges::equal(outer.strides, inner.strides,
                                [&](npy_intp a, npy_intp b) { return a == b * inner.size; });
    };
    if (!axes_.empty() && continues(axes_.back())) {
      axes_.back().size *= outer.size;
    } else {
      axes_.push_back(outer);
    }
  }

  void run_range(char* const* slots, int64_t begin, int64_t end) const override {
    Strides offsets{};
    std::array<int64_t, 64> position;  // every axis but a lone one at least doubles the size
    const auto move = [&](size_t axis, int64_t steps) {
      position[axis] += steps;
      for (size_t i = 0; i < kMostOperands; ++i) offsets[i] += steps * axes_[axis].strides[i];
    };
    int64_t rest = begin;
    for (size_t axis = 0; axis < axes_.size(); ++axis) {
      position[axis] = 0;
      if (rest == 0) continue;
      move(axis, rest % axes_[axis].size);
      rest /= axes_[axis].size;
    }

    const Axis& inner = axes_.front();
    for (int64_t left = end - begin;;) {
      const npy_intp count = std::min(inner.size - position[0], left);
      char* data[kMostOperands];
      for (size_t i = 0; i < operands_; ++i) data[i] = places_[i].in(slots) + offsets[i];
      loop_.function(data, &count, inner.strides.data(), loop_.extra.get());
      if ((left -= count) == 0) return;

      size_t axis = 0;
      do {
        move(axis, -position[axis]);
        ++axis;
      } while (position[axis] + 1 == axes_[axis].size);
      move(axis, 1);
    }
  }

  Loop loop_;
  size_t operands_;
  std::array<Place, kMostOperands> places_;
  std::vector<Axis> axes_;  // innermost first
};

}  // namespace

void bind_map(nb::module_& module) {
  // `run` is for the simulated GPU, whose memory is the host's, and for debug mode.
  nb::class_<Step>(module, "Step").def("run", [](const Step& step, nb::handle addresses) {
    const Dims slots = dims_from(addresses);
    std::vector<char*> pointers;
    for (const int64_t address : slots) pointers.push_back(reinterpret_cast<char*>(address));
    try {
      const WithoutGil unlocked;
      for (int64_t chunk = 0; chunk < step.kernel->chunks; ++chunk) {
        step.kernel->run(pointers.data(), chunk);
      }
    } catch (const Fault& fault) {
      refuse(fault.error_class, fault.message);
    }
  });
  nb::class_<Loop>(module, "Loop");
  // Moving to the next row costs as much as there is room for, so the usual map has little.
  module.def("map_step", [](const Loop& loop, nb::args operands) {
    return operands.size() <= 3   ? make_step<Map<3>>(loop, operands)
           : operands.size() == 4 ? make_step<Map<4>>(loop, operands)
                                  : make_step<Map<12>>(loop, operands);
  });
}

}  // namespace plait
