// Convolution of float32 and its gradients: how they are divided into chunks. The arithmetic is in
// `vector/`, where the order of each sum depends only on shapes (P5).
#include <optional>
#include <tuple>

#include "ops/backends/cpu/native/instruction_sets.h"
#include "ops/backends/cpu/native/vector/convolution_work.h"

namespace plait {
namespace {

using vector::kPanel;
using vector::Range;

// Nanoseconds, measured with AVX-512.
constexpr double kProductCost = 0.011, kUnfoldCost = 0.1, kStoreCost = 0.1;

// A step with fewer items is divided further, although each part then repeats some unfolding.
constexpr int64_t kEnoughItems = 8;
constexpr double kShortestChunk = 6'000;

// Filters are divided at multiples of this, which are whole tiles.
constexpr int64_t kFilterUnit = 8;

// Depthwise channels that share one list of pieces.
constexpr int64_t kSharingChannels = 32;

// Part `index` of `count` nearly equal parts of `size`. It starts at a multiple of `unit`.
Range part_of(int64_t size, int64_t count, int64_t index, int64_t unit = 1) {
  const int64_t units = ceil_div(size, unit);
  const auto start = [&](int64_t at) {
    return std::min((units / count * at + units % count * at / count) * unit, size);
  };
  return {start(index), start(index + 1)};
}

// An operand that may be None.
class Optional {
 public:
  explicit Optional(nb::handle spec) {
    if (!spec.is_none()) place_.emplace(spec);
  }

  const float* in(char* const* slots, int64_t skipped) const {
    return place_ ? place_->in<float>(slots) + skipped : nullptr;
  }

 private:
  std::optional<Place> place_;
};

// The shapes of contiguous arrays, none of them empty. A depthwise layer counts as one group.
struct Layer {
  // `numbers` are the stride, then the dilation and then the padding of each axis.
  Layer(std::string_view instruction_set, nb::handle data, nb::handle weight, nb::handle result,
        const nb::args& numbers) {
    const Dims input = shape_of(data), kernel = shape_of(weight), output = shape_of(result);
    const size_t rank = input.size() - 2;
    vector::WindowAxis* const axes[] = {&window.depth, &window.height, &window.width};
    for (size_t i = 0; i < rank; ++i) {
      const auto number = [&](size_t row) { return nb::cast<int64_t>(numbers[row * rank + i]); };
      *axes[3 - rank + i] = {input[2 + i], kernel[2 + i], number(0),
                             number(1),    number(2),     output[2 + i]};
    }
    window.taps = window.plane = window.positions = 1;
    window.is_pointwise = true;
    for (const vector::WindowAxis* axis : axes) {
      window.taps *= axis->kernel;
      window.plane *= axis->input;
      window.positions *= axis->output;
      window.is_pointwise &=
          axis->kernel == 1 && axis->stride == 1 && axis->pad == 0 && axis->input == axis->output;
    }
    if (window.taps > vector::kMostTaps) throw std::invalid_argument("the kernel is too large");
    if (window.is_pointwise) {  // then an image is one long row
      window.depth = window.height = {};
      window.width = {.input = window.plane, .output = window.plane};
    }
    batch = input[0];
    is_depthwise = kernel[1] == 1 && input[1] == output[1];
    groups = is_depthwise ? 1 : input[1] / kernel[1];
    channels = input[1] / groups;
    filters = output[1] / groups;
    depth = kernel[1] * window.taps;
    const vector::InstructionSet& set = set_named(instruction_set);
    routines = is_depthwise ? set.depthwise : set.dense;
  }

  // Of one group of one image.
  double cost() const {
    const auto terms = static_cast<double>(channels * window.taps);
    const auto sums = static_cast<double>(filters);
    const double products = is_depthwise ? 0 : terms * sums * kProductCost;
    const double unfolding = terms * (is_depthwise ? kUnfoldCost / 2 : kUnfoldCost);
    return static_cast<double>(window.positions + kPanel / 4) *
           (products + unfolding + sums * kStoreCost);
  }

  // How many parts to make of each of `items`, if it may have at most `most`.
  int64_t parts_for(int64_t items, int64_t most) const {
    const double total = cost() * static_cast<double>(batch * groups);
    int64_t parts = 1;
    while (items * parts < kEnoughItems && 2 * parts <= most &&
           total > 3 * kShortestChunk * static_cast<double>(items * parts)) {
      parts *= 2;
    }
    return parts;
  }

  vector::WindowShape window{};
  int64_t batch, groups, channels, filters, depth;  // the last three are of one group
  bool is_depthwise;
  const vector::ConvolutionRoutines* routines;
};

// An item is a panel of positions, blocks or rows, for a part of the filters of one group of one
// image.
class Forward final : public RangeKernel {
 public:
  Forward(const Layer& layer, bool by_blocks, nb::handle data, nb::handle weight, nb::handle scale,
          nb::handle bias, nb::handle residual, float lowest, float highest, nb::handle out)
      : layer_(layer),
        data_(data),
        weight_(weight),
        out_(out),
        scale_(scale),
        bias_(bias),
        residual_(residual),
        lowest_(lowest),
        highest_(highest) {
    const vector::WindowShape& window = layer.window;
    const int64_t planes = layer.batch * layer.groups;
    int64_t sharing = kSharingChannels, left_over = vector::kMostLeftOver;
    if (by_blocks) {
      routine_ = layer.routines->forward_3x3;
      panel_ = layer.routines->block_panel;
      length_ = ceil_div(window.height.output, 2) * ceil_div(window.width.output, 2);
      left_over = 0;
    } else if (layer.is_depthwise && goes_by_rows(window)) {
      routine_ = layer.routines->forward_3x3;
      panel_ = vector::kBand;
      length_ = window.height.output;
      sharing = ceil_div(kFewestOutputs, window.positions);
    }
    panels_ = ceil_div(std::max<int64_t>(length_ - left_over, 1), panel_);
    parts_ = layer.is_depthwise ? std::max<int64_t>(layer.filters / sharing, 1)
                                : layer.parts_for(planes * panels_, layer.filters / kFewestFilters);
    cut_finely(planes * parts_ * panels_, layer.cost() / static_cast<double>(parts_ * panels_));
  }

 private:
  static constexpr int64_t kFewestFilters = 64;  // for which unfolding is a tenth of the work
  static constexpr int64_t kFewestOutputs = 1024;

  // Narrower rows than 7 would leave most lanes idle.
  static bool goes_by_rows(const vector::WindowShape& window) {
    const auto& [depth, height, width] = std::tie(window.depth, window.height, window.width);
    return depth.input == 1 && depth.output == 1 && depth.pad == 0 && window.taps == 9 &&
           height.kernel == 3 && width.kernel == 3 && height.dilate == 1 && width.dilate == 1 &&
           height.stride == width.stride && width.stride <= 2 && width.output >= 7;
  }

  // In inference each layer waits for the one before, and many take less than one usual chunk. So a
  // small layer has shorter chunks, or it would leave the other threads idle.
  void cut_finely(int64_t items, double item_cost) {
    const double total = static_cast<double>(items) * item_cost;
    const double chunk_cost = std::clamp(total / (2 * kEnoughItems), kShortestChunk, kChunkCost);
    cut(items, item_cost * kChunkCost / chunk_cost);
    cost = kStepCost + total;
  }

  void run_range(char* const* slots, int64_t begin, int64_t end) const override {
    const vector::WindowShape& window = layer_.window;
    while (begin < end) {
      const int64_t first = begin % panels_, last = std::min(first + end - begin, panels_);
      const int64_t part = begin / panels_ % parts_, plane = begin / panels_ / parts_;
      const int64_t filter = plane % layer_.groups * layer_.filters;
      const int64_t written = plane * layer_.filters * window.positions;
      const vector::ConvolutionWork work{
          window,
          layer_.channels,
          data_.in<float>(slots) + plane * layer_.channels * window.plane,
          weight_.in<float>(slots) + filter * layer_.depth,
          scale_.in(slots, filter),
          bias_.in(slots, filter),
          residual_.in(slots, written),
          lowest_,
          highest_,
          out_.in<float>(slots) + written};
      const Range positions{first * panel_, last == panels_ ? length_ : last * panel_};
      const int64_t unit = layer_.filters < parts_ * kFilterUnit ? 1 : kFilterUnit;
      routine_(work, part_of(layer_.filters, parts_, part, unit), positions);
      begin += last - first;
    }
  }

  Layer layer_;
  Place data_, weight_, out_;
  Optional scale_, bias_, residual_;
  float lowest_, highest_;
  decltype(vector::ConvolutionRoutines::forward) routine_ = layer_.routines->forward;
  int64_t length_ = layer_.window.positions, panel_ = kPanel, panels_, parts_;
};

// Prepares the weights of a layer of one group for `Forward` by blocks. An item is a filter.
class TransformWeights final : public RangeKernel {
 public:
  TransformWeights(const Layer& layer, nb::handle weight, nb::handle out)
      : layer_(layer), weight_(weight), out_(out) {
    cut(layer.filters, 2 * static_cast<double>(layer.depth) * kStoreCost, kFilterUnit);
  }

 private:
  void run_range(char* const* slots, int64_t begin, int64_t end) const override {
    layer_.routines->transform_weights(weight_.in<float>(slots), layer_.channels, {begin, end},
                                       out_.in<float>(slots));
  }

  Layer layer_;
  Place weight_, out_;
};

// With scratch for `transformed` weights, it uses Winograd's method.
nb::list convolution_steps(std::string_view set, nb::handle data, nb::handle weight,
                           nb::handle scale, nb::handle bias, nb::handle residual, float lowest,
                           float highest, nb::handle transformed, nb::handle out,
                           const nb::args& window) {
  const Layer layer(set, data, weight, out, window);
  const bool by_blocks = !transformed.is_none();
  nb::list steps;
  if (by_blocks) steps.append(make_step<TransformWeights>(layer, weight, transformed));
  steps.append(make_step<Forward>(layer, by_blocks, data, by_blocks ? transformed : weight, scale,
                                  bias, residual, lowest, highest, out));
  return steps;
}

// Windows overlap, so an item is whole planes: a part of the channels of one group of one image.
class BackwardData final : public RangeKernel {
 public:
  BackwardData(const Layer& layer, nb::handle head, nb::handle weight, nb::handle bias,
               nb::handle out)
      : layer_(layer), head_(head), weight_(weight), out_(out), bias_(bias) {
    const int64_t planes = layer.batch * layer.groups;
    const int64_t most = std::min(layer.channels, layer.depth / kFewestTerms);
    parts_ = layer.is_depthwise ? std::max<int64_t>(layer.channels / kSharingChannels, 1)
                                : layer.parts_for(planes, most);
    cut(planes * parts_, layer.cost() / static_cast<double>(parts_));
  }

 private:
  static constexpr int64_t kFewestTerms = 32;

  void run_range(char* const* slots, int64_t begin, int64_t end) const override {
    const vector::WindowShape& window = layer_.window;
    for (int64_t item = begin; item < end; ++item) {
      const int64_t plane = item / parts_, group = plane % layer_.groups;
      const Range channels = part_of(layer_.channels, parts_, item % parts_);
      const float* const bias = bias_.in(slots, group * layer_.channels);
      const vector::GradientWork work{
          window,
          layer_.channels,
          layer_.filters,
          head_.in<float>(slots) + plane * layer_.filters * window.positions,
          weight_.in<float>(slots) + group * layer_.filters * layer_.depth,
          out_.in<float>(slots) + plane * layer_.channels * window.plane};
      for (int64_t channel = channels.begin; channel < channels.end; ++channel) {
        std::fill_n(work.out + channel * window.plane, window.plane, bias ? bias[channel] : 0);
      }
      layer_.routines->backward_data(work, channels);
    }
  }

  Layer layer_;
  Place head_, weight_, out_;
  Optional bias_;
  int64_t parts_;
};

// Writes `parts` consecutive gradients of the weight, each for a part of the images or of their
// positions. An item is a block of the channels of one group, in one of those.
class BackwardWeight final : public RangeKernel {
 public:
  BackwardWeight(const Layer& layer, nb::handle data, nb::handle head, nb::handle out,
                 int64_t parts)
      : layer_(layer), data_(data), head_(head), out_(out), parts_(parts) {
    const int64_t dense = std::max<int64_t>(vector::kWeightTerms / layer.window.taps, 1);
    blocks_ = ceil_div(layer.channels, layer.is_depthwise ? kSharingChannels : dense);
    const double cost = layer.cost() * static_cast<double>(layer.batch);
    cut(parts * layer.groups * blocks_, cost / static_cast<double>(parts * blocks_));
  }

 private:
  void run_range(char* const* slots, int64_t begin, int64_t end) const override {
    const vector::WindowShape& window = layer_.window;
    const int64_t per_input = layer_.channels * window.plane;
    const int64_t per_output = layer_.filters * window.positions;
    const bool splits_batch = layer_.batch >= parts_;
    for (int64_t item = begin; item < end; ++item) {
      const int64_t matrix = item / blocks_, part = matrix / layer_.groups;
      const Range images =
          splits_batch ? part_of(layer_.batch, parts_, part) : Range{0, layer_.batch};
      const Range positions = splits_batch ? Range{0, window.positions}
                                           : part_of(window.positions, parts_, part, kPanel);
      const Range channels = part_of(layer_.channels, blocks_, item % blocks_);
      const int64_t plane = images.begin * layer_.groups + matrix % layer_.groups;
      const vector::GradientWork work{
          window,
          layer_.channels,
          layer_.filters,
          head_.in<float>(slots) + plane * per_output,
          data_.in<float>(slots) + plane * per_input,
          out_.in<float>(slots) + matrix * layer_.filters * layer_.depth,
          images.end - images.begin,
          layer_.groups * per_input,
          layer_.groups * per_output};
      for (int64_t row = 0; row < (layer_.is_depthwise ? 1 : layer_.filters); ++row) {
        std::fill_n(work.out + row * layer_.depth + channels.begin * window.taps,
                    (channels.end - channels.begin) * window.taps, 0.0f);
      }
      layer_.routines->backward_weight(work, channels, positions);
    }
  }

  Layer layer_;
  Place data_, head_, out_;
  int64_t parts_, blocks_;
};

}  // namespace

void bind_convolution(nb::module_& module) {
  using nb::arg, nb::handle;
  module.attr("MOST_TAPS") = vector::kMostTaps;
  module.def("convolution_steps", convolution_steps, arg(), arg(), arg(), arg().none(),
             arg().none(), arg().none(), arg(), arg(), arg().none(), arg(), arg());
  module.def(
      "convolution_backward_data_step",
      [](std::string_view set, handle head, handle weight, handle bias, handle out,
         const nb::args& window) {
        return make_step<BackwardData>(Layer(set, out, weight, head, window), head, weight, bias,
                                       out);
      },
      arg(), arg(), arg(), arg().none(), arg(), arg());
  module.def("convolution_backward_weight_step",
             [](std::string_view set, handle data, handle head, handle weight, int64_t parts,
                const nb::args& window) {
               return make_step<BackwardWeight>(Layer(set, data, weight, head, window), data, head,
                                                weight, parts);
             });
}

}  // namespace plait
