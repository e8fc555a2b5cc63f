// The steps that run the routines for pooling, normalisation and recurrent layers in `vector/`.
#include "ops/backends/cpu/native/layers.h"

#include "ops/backends/cpu/native/instruction_sets.h"
#include "ops/backends/cpu/native/vector/layer_work.h"

namespace plait {
namespace {

using namespace vector;

// In nanoseconds.
constexpr double kPoolingRowCost = 8, kPoolingTapCost = 0.06, kWinnerCost = 1;
constexpr double kGroupCost = 20, kRunCost = 3, kPassCost = 0.12;  // the last for an element
constexpr double kGateCost = 0.5, kMultiplyCost = 0.025;

// A thread reads all the weights for each time, so it takes enough sequences to repay that.
constexpr int64_t kSequences = 8, kSequencesIfUncached = 16, kCachedWeights = 1 << 18;

// Runs a routine on a Work, whose addresses it fills in for each call.
template <class Work>
class LayerKernel final : public RangeKernel {
 public:
  // A member of the Work, and the Spec or None that it will point to.
  struct Operand {
    template <class T>
    Operand(T* Work::* member, nb::handle spec) : is_given(!spec.is_none()) {
      if (is_given) place = Place(spec);
      if constexpr (std::is_const_v<T>) {
        input = member;
      } else {
        output = member;
      }
    }

    bool is_given;
    Place place;
    const float* Work::* input = nullptr;
    float* Work::* output = nullptr;
  };

  LayerKernel(ItemRoutine<Work> routine, const Work& work, std::vector<Operand> operands,
              int64_t items, double item_cost, int64_t unit = 1)
      : routine_(routine), work_(work), operands_(std::move(operands)) {
    std::erase_if(operands_, [](const Operand& each) { return !each.is_given; });
    cut(items, item_cost, unit);
  }

 private:
  void run_range(char* const* slots, int64_t begin, int64_t end) const override {
    Work work = work_;
    for (const Operand& each : operands_) {
      float* const address = each.place.template in<float>(slots);
      if (each.input) work.*each.input = address;
      if (each.output) work.*each.output = address;
    }
    routine_(work, begin, end);
  }

  ItemRoutine<Work> routine_;
  Work work_;
  std::vector<Operand> operands_;
};

template <class Work>
using Operands = std::vector<typename LayerKernel<Work>::Operand>;

const LayerRoutines& routines_of(std::string_view instruction_set) {
  return *set_named(instruction_set).layers;
}

// The arrays are (planes, rows, columns). With a `head`, it is the gradient of a maximum.
Step pooling_step(std::string_view set, int kind, nb::handle data, nb::handle head, nb::handle out,
                  int64_t height, int64_t width, int64_t row_stride, int64_t column_stride,
                  int64_t above, int64_t left) {
  using Work = PoolingWork;
  const Dims from = shape_of(data), to = shape_of(head.is_none() ? out : head);
  const Work work{static_cast<Work::Kind>(kind),
                  {from[1], height, row_stride, above, to[1]},
                  {from[2], width, column_stride, left, to[2]}};
  const Operands<Work> operands{{&Work::data, data}, {&Work::head, head}, {&Work::out, out}};
  const double row_cost = kPoolingRowCost + kPoolingTapCost * double(from[2] * (height + width));
  if (head.is_none()) {
    return make_step<LayerKernel<Work>>(routines_of(set).pool, work, operands, to[0] * to[1],
                                        row_cost);
  }
  const double plane_cost = double(to[1]) * (2 * row_cost + kWinnerCost * double(to[2]));
  return make_step<LayerKernel<Work>>(routines_of(set).unpool_maxima, work, operands, to[0],
                                      plane_cost);
}

// `data` is (runs, groups, length). A `mean` makes it `rescale`, and a `head` makes it a gradient.
Step normalising_step(std::string_view set, bool is_along_channels, int64_t per_item, double eps,
                      nb::handle data, nb::handle head, nb::handle mean, nb::handle gamma,
                      nb::handle beta, nb::handle statistics, nb::handle out, nb::handle of_gamma,
                      nb::handle of_beta) {
  using Work = NormalisingWork;
  const Dims shape = shape_of(data);
  const Work work{shape[1], shape[0], shape[2], size_of(gamma), per_item, is_along_channels, eps};
  const Operands<Work> operands{
      {&Work::data, data},   {&Work::head, head},         {&Work::mean, mean},
      {&Work::gamma, gamma}, {&Work::beta, beta},         {&Work::statistics, statistics},
      {&Work::out, out},     {&Work::of_gamma, of_gamma}, {&Work::of_beta, of_beta}};
  const LayerRoutines& all = routines_of(set);
  const auto [routine, passes] = !mean.is_none()  ? std::pair(all.rescale, 1)
                                 : head.is_none() ? std::pair(all.normalise, 2)
                                                  : std::pair(all.normalise_backward, 3);
  const double run_cost = passes * (kRunCost + kPassCost * double(work.length));
  const double group_cost = (passes - 1) * kGroupCost + double(work.runs) * run_cost;
  return make_step<LayerKernel<Work>>(routine, work, operands, ceil_div(work.groups, per_item),
                                      double(per_item) * group_cost);
}

// A `head` makes it a gradient.
Step recurrence_step(std::string_view set, int mode, nb::handle panels, nb::handle state,
                     nb::handle cell, nb::handle states, nb::handle kept, nb::handle bias,
                     nb::handle head, nb::handle fed, nb::handle own, nb::handle of_state,
                     nb::handle of_cell) {
  using Work = RecurrenceWork;
  const Dims shape = shape_of(states);
  const int64_t size = shape[2], width = shape_of(fed)[2];
  const Work work{
      static_cast<Work::Cell>(mode), shape[0], shape[1], size, width / size, shape_of(kept)[1]};
  const Operands<Work> operands{
      {&Work::panels, panels},   {&Work::state, state},      {&Work::cell, cell},
      {&Work::states, states},   {&Work::kept, kept},        {&Work::bias, bias},
      {&Work::head, head},       {&Work::fed, fed},          {&Work::own, own},
      {&Work::of_cell, of_cell}, {&Work::of_state, of_state}};
  const int64_t weights = panels.is_none() ? 0 : width * size;
  const double cost = kStepCost + kGateCost * double(width) + kMultiplyCost * double(weights);
  return make_step<LayerKernel<Work>>(
      head.is_none() ? routines_of(set).recur : routines_of(set).recur_backward, work, operands,
      work.batch, double(work.length) * cost,
      weights > kCachedWeights ? kSequencesIfUncached : kSequences);
}

// Any of the function's Specs may be None.
template <class... Args>
void def_step(nb::module_& module, const char* name, Step (*function)(Args...)) {
  module.def(name, function, (static_cast<void>(sizeof(Args)), nb::arg().none())...);
}

}  // namespace

void bind_layers(nb::module_& module) {
  module.attr("WIDEST_POOLED_ROW") = kWidestPooledRow;
  module.attr("PANEL_WIDTH") = kPanelWidth;
  def_step(module, "pooling_step", pooling_step);
  def_step(module, "normalising_step", normalising_step);
  def_step(module, "recurrence_step", recurrence_step);
}

}  // namespace plait
