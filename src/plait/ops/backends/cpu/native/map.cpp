// The map step, which runs an inner loop over operands of one shape and any strides.
#include "engine/native/expression.h"
#include "ops/backends/cpu/native/loop.h"
#include "ops/backends/cpu/native/transpose.h"
#include "ops/core/native/axes.h"

namespace plait {
namespace {

constexpr int64_t kChunkUnit = 64;    // elements; so that threads do not share a cache line
constexpr double kRowCost = 5;        // of one call of the loop
constexpr double kStridedCost = 0.5;  // for an element, when the loop cannot use vectors

constexpr int64_t kShortRow = 8;        // a shorter row is not worth a call of the loop
constexpr int64_t kCacheLine = 64;      // bytes
constexpr int64_t kStrip = 256;         // this many cache lines of each operand fit in L1
constexpr int64_t kAlignedStrip = 64;   // and this many in L2, even if they share cache sets
constexpr int64_t kAlignedFrom = 1024;  // they do at strides that are multiples of this

// Transposed inputs are copied to a buffer, one band of a strip's rows at a time, so that the loop
// sees them contiguous. On 4096 x 1024 floats, half the strip or half the band is 15% slower.
constexpr int64_t kBandBytes = 2 * kCacheLine;  // of each column
constexpr int64_t kShortestBanded = 16;         // rows and columns

// Puts merged axes in the order that they have in the output's memory, so that only inputs can be
// transposed. Returns whether that is another order.
bool follow_output(Dims& shape, std::span<Dims> strides) {
  const Dims& out = strides.back();
  bool has_moved = false;
  for (size_t axis = 1; axis < shape.size(); ++axis) {
    for (size_t at = axis; at > 0 && std::abs(out[at]) > std::abs(out[at - 1]); --at) {
      std::swap(shape[at], shape[at - 1]);
      for (Dims& each : strides) std::swap(each[at], each[at - 1]);
      has_moved = true;
    }
  }
  if (has_moved) merge_axes(shape, strides);
  return has_moved;
}

template <size_t kMaxOperands>
class Map final : public RangeKernel {
 public:
  Map(Loop loop, nb::args operands) : loop_(std::move(loop)), operands_(operands.size()) {
    loop_.may_fuse &= operands_ <= Instruction::kMostOperands;
    if (operands_ > kMaxOperands) throw std::invalid_argument("too many operands for a map");
    Dims shape = shape_of(operands[0]);
    std::array<Dims, kMaxOperands> strides;
    Strides itemsizes{};
    for (size_t i = 0; i < operands_; ++i) {
      if (!std::ranges::equal(shape_of(operands[i]), shape)) {
        throw std::invalid_argument("the operands of a map differ in shape");
      }
      places_[i] = Place(operands[i]);
      strides[i] = strides_of(operands[i]);
      itemsizes[i] = itemsize_of(dtype_of(operands[i]));
    }

    int64_t size = size_of(operands[0]);
    if (loop_.may_fuse && size > 1) describe(shape, {strides.data(), operands_}, itemsizes);
    merge_axes(shape, {strides.data(), operands_});
    const bool may_reorder = loop_.order == Order::any && size > 0;
    bool is_reordered = may_reorder && follow_output(shape, {strides.data(), operands_});
    for (size_t axis = shape.size(); axis-- > 0;) {
      Strides along{};
      for (size_t i = 0; i < operands_; ++i) along[i] = strides[i][axis];
      axes_.push_back({shape[axis], along});
    }
    if (axes_.empty()) {
      // A number keeps its stride of 0, by which a loop may choose its method, as `power` does.
      Strides along{};
      for (size_t i = 0; i < operands_; ++i) {
        along[i] = places_[i].slot == kScalarSlot ? 0 : itemsizes[i];
      }
      axes_.push_back({1, along});
    }

    is_reordered |= may_reorder && choose_order(itemsizes);

    const Axis& inner = axes_.front();
    double element_cost = loop_.cost + kRowCost / static_cast<double>(inner.size);
    if (!is_dense(inner, itemsizes)) element_cost += kStridedCost;
    if (is_reordered) instruction_.reset();  // a fused pass goes in row-major order
    if (instruction_) instruction_->cost = element_cost, instruction_->row_size = inner.size;
    // The size is padded to whole strips, and threads do not share a strip of short rows.
    int64_t tile = 1;
    for (size_t axis = 0; axis < strips_axis_; ++axis) tile *= axes_[axis].size;
    if (strips_axis_) size = size / stripped_size_ * inner.size * axes_[strips_axis_].size;
    const int64_t unit = band_                                         ? band_ * inner.size
                         : strips_axis_ && tile <= kStrip * kCacheLine ? tile
                                                                       : kChunkUnit;
    cut(size, element_cost, loop_.order == Order::all ? std::max<int64_t>(size, 1) : unit);
  }

  const Instruction* instruction() const override { return instruction_.get(); }

  bool may_use(size_t slot) const override {
    return std::ranges::count(std::span(places_).first(operands_), slot, &Place::slot);
  }

 private:
  using Strides = std::array<npy_intp, kMaxOperands>;
  struct Axis {
    int64_t size;
    Strides strides;
  };

  void describe(const Dims& shape, std::span<const Dims> strides, const Strides& itemsizes) {
    const auto without_ones = [&](const Dims& dims) {
      Dims kept;
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (shape[axis] > 1) kept.push_back(dims[axis]);
      }
      return kept;
    };
    instruction_.reset(new Instruction{loop_.function, loop_.extra.get(), 0, without_ones(shape)});
    instruction_->operands.reserve(operands_);
    for (size_t i = 0; i < operands_; ++i) {
      instruction_->operands.push_back(
          {places_[i].slot, places_[i].offset, itemsizes[i], without_ones(strides[i])});
    }
  }

  bool is_dense(const Axis& axis, const Strides& itemsizes) const {
    return std::ranges::equal(axis.strides, itemsizes, [](npy_intp stride, npy_intp itemsize) {
      return stride == itemsize || stride == 0;
    });
  }

  // Returns whether it has left row-major order.
  bool choose_order(const Strides& itemsizes) {
    // Short rows are taken column by column, along the nearest long axis or else the longest.
    if (axes_.front().size < kShortRow) {
      const auto best = std::ranges::max_element(
          axes_, {}, [](const Axis& axis) { return std::min(axis.size, 2 * kShortRow); });
      if (best->size < kShortRow) return false;
      std::rotate(axes_.begin(), best, best + 1);
      split_into_strips(kStrip, best - axes_.begin());
      return true;
    }
    // A transpose goes in strips, so that all of a cache line is used before it is evicted.
    for (size_t i = 0; i < operands_; ++i) {
      const auto distance = [&](const Axis& axis) { return std::abs(axis.strides[i]); };
      const int64_t stride = distance(axes_.front());
      const auto near = std::ranges::find_if(
          axes_, [&](const Axis& axis) { return distance(axis) == itemsizes[i]; });
      if (stride <= itemsizes[i] || near == axes_.end()) continue;
      std::rotate(axes_.begin() + 1, near, near + 1);
      const int64_t buffered = choose_buffered(itemsizes);
      const int64_t unbuffered_strip = stride % kAlignedFrom == 0 ? kAlignedStrip : kStrip;
      split_into_strips(buffered ? kStrip / buffered : unbuffered_strip, 1);
      return true;
    }
    return false;
  }

  // Marks the inputs that are contiguous along the second axis and not the first, and counts them.
  // Only a fusible loop is known to use nothing of an input but the values of its elements.
  int64_t choose_buffered(const Strides& itemsizes) {
    if (!loop_.may_fuse || std::min(axes_[0].size, axes_[1].size) < kShortestBanded) return 0;
    int64_t count = 0;
    for (size_t i = 0; i + 1 < operands_; ++i) {
      const int64_t itemsize = itemsizes[i];
      if (itemsize > 8) continue;  // `transpose` has no case for complex128
      if (std::abs(axes_[0].strides[i]) <= itemsize) continue;
      if (std::abs(axes_[1].strides[i]) != itemsize) continue;
      is_buffered_[i] = true;
      band_ = std::min(count++ ? band_ : kBandBytes, kBandBytes / itemsize);
    }
    return count;
  }

  // Splits the innermost axis into strips. Each strip visits the next `crossed` axes in full.
  void split_into_strips(int64_t longest, size_t crossed) {
    Axis& inner = axes_.front();
    if (inner.size <= longest) return;
    stripped_size_ = inner.size;
    Axis strips{ceil_div(inner.size, longest), inner.strides};
    inner.size = ceil_div(inner.size, strips.size);
    for (npy_intp& stride : strips.strides) stride *= inner.size;
    strips_axis_ = crossed + 1;
    axes_.insert(axes_.begin() + strips_axis_, strips);
  }

  void run_range(char* const* slots, int64_t begin, int64_t end) const override {
    std::array<char*, kMaxOperands> data{};
    for (size_t i = 0; i < operands_; ++i) data[i] = places_[i].in(slots);
    const Axis& inner = axes_.front();
    const auto apply = [&, function = loop_.function, extra = loop_.extra.get()](npy_intp count) {
      function(data.data(), &count, inner.strides.data(), extra);
    };
    if (begin == 0 && axes_.size() == 1) return apply(end);

    std::array<int64_t, 64> position;  // enough, since each merged axis at least doubles the size
    const auto move = [&](size_t axis, int64_t steps) {
      position[axis] += steps;
      for (size_t i = 0; i < kMaxOperands; ++i) data[i] += steps * axes_[axis].strides[i];
    };
    int64_t rest = begin;
    for (size_t axis = 0; axis < axes_.size(); ++axis) {
      position[axis] = 0;
      if (rest == 0) continue;
      move(axis, rest % axes_[axis].size);
      rest /= axes_[axis].size;
    }

    for (int64_t left = end - begin;;) {
      const int64_t count = std::min(inner.size - position[0], left);
      // The last strip may be shorter than the others.
      const int64_t real =
          strips_axis_ ? stripped_size_ - position[strips_axis_] * inner.size - position[0] : count;
      if (band_) {  // then chunks hold whole rows
        const int64_t rows = std::min({band_, axes_[1].size - position[1], left / count});
        if (real > 0) run_band(data, rows, std::min(count, real));
        move(1, rows - 1);
        left -= (rows - 1) * count;
      } else if (real > 0) {
        apply(std::min(count, real));
      }
      if ((left -= count) == 0) return;

      if (position[0]) move(0, -position[0]);
      size_t axis = 1;
      for (; position[axis] + 1 == axes_[axis].size; ++axis) move(axis, -position[axis]);
      move(axis, 1);
    }
  }

  [[gnu::noinline]] void run_band(std::array<char*, kMaxOperands> data, int64_t rows,
                                  npy_intp columns) const {
    // A spare cache line after each row keeps a column from falling into a few cache sets.
    constexpr int64_t kSpareBytes = (Instruction::kMostOperands - 1) * kBandBytes * kCacheLine;
    alignas(kCacheLine) char buffer[kStrip * kBandBytes + kSpareBytes];
    char* free = buffer;
    Strides along = axes_[0].strides, down = axes_[1].strides;
    for (size_t i = 0; i < operands_; ++i) {
      if (!is_buffered_[i]) continue;
      const int64_t itemsize = std::abs(down[i]);
      const int64_t pitch = (columns * itemsize / kCacheLine + 1) * kCacheLine;
      const int64_t lowest = down[i] < 0 ? rows - 1 : 0;  // the row that is first in memory
      transpose(itemsize, {data[i] + lowest * down[i], along[i]}, columns, rows, {free, pitch});
      data[i] = free + lowest * pitch;
      along[i] = itemsize;
      down[i] = down[i] < 0 ? -pitch : pitch;
      free += rows * pitch;
    }
    for (int64_t row = 0; row < rows; ++row) {
      std::array<char*, kMaxOperands> at;
      for (size_t i = 0; i < kMaxOperands; ++i) at[i] = data[i] + row * down[i];
      loop_.function(at.data(), &columns, along.data(), loop_.extra.get());
    }
  }

  Loop loop_;
  std::unique_ptr<Instruction> instruction_;
  size_t operands_;
  std::array<Place, kMaxOperands> places_;
  std::vector<Axis> axes_;     // innermost first
  size_t strips_axis_ = 0;     // the axis that counts strips, or 0 if there are none
  int64_t stripped_size_ = 0;  // the size of the innermost axis before it was split
  int64_t band_ = 0;           // the rows that are buffered at once, or 0 if no input is
  std::array<bool, kMaxOperands> is_buffered_{};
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
  // Moving to the next row takes time for each possible operand, so the usual maps allow few.
  module.def("map_step", [](const Loop& loop, nb::args operands) {
    return operands.size() <= 3   ? make_step<Map<3>>(loop, operands)
           : operands.size() == 4 ? make_step<Map<4>>(loop, operands)
                                  : make_step<Map<12>>(loop, operands);
  });
}

}  // namespace plait
