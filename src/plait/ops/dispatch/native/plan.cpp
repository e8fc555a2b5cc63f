#include "ops/dispatch/native/plan.h"

#include <nanobind/stl/string.h>

#include <set>

#include "engine/gpu/native/program.h"
#include "engine/native/callbacks.h"
#include "engine/native/calls.h"
#include "engine/native/fusion.h"
#include "engine/native/jobs.h"
#include "engine/native/lanes.h"
#include "engine/native/out_of_memory.h"
#include "ops/backends/cpu/native/kernels.h"
#include "ops/dispatch/native/numbers.h"

namespace plait {
namespace {

// About what the state of one GPU operator takes, here and in the driver's queue.
constexpr int64_t kLaunchBytes = 4096;

// Estimates of what a plan takes: in all, for each array that it names, and for each step.
constexpr int64_t kPlanBytes = 1024, kBytesPerArray = 512, kBytesPerStep = 1024;
constexpr int64_t kCompositionBytes = 16 << 10, kDerivativeBytes = 2 << 10;  // with captures

// A queued task keeps its program alive after the cache has dropped it. That matters only for a
// long program, since a short one is nearly always shared with many other tasks.
constexpr int64_t kLongestShortProgram = 16;

// Queuing one costly task forces the tiny calls that depend on it into the queue too, at about this
// many nanoseconds each. So each tiny call adds what it would lose to the allowance for costly
// ones.
constexpr double kQueuingCost = 2000;

// The call's arrays and then the new ones, which it owns.
class CallArrays : public SmallVector<Array*, 8> {
 public:
  explicit CallArrays(const Arguments& arguments) : borrowed_(arguments.arrays.size()) {
    for (Array* array : arguments.arrays) push_back(array);
  }
  ~CallArrays() {
    for (size_t i = borrowed_; i < size(); ++i) Py_DECREF((*this)[i]);
  }

 private:
  size_t borrowed_;
};

template <class T>
bool holds(const Plan::Guard& guard, const Scalars& scalars) {
  const T lower = std::bit_cast<T>(scalars[guard.lower]);
  const T upper = std::bit_cast<T>(scalars[guard.upper]);
  return guard.strict ? lower < upper : lower <= upper;
}

// The results are new arrays unless they are targets. Each list is of Specs.
void set_uses(Plan& plan, nb::list reads, nb::list results, bool are_targets, nb::handle updates) {
  const auto index_of = [](nb::handle spec) { return Place(spec).slot - kFirstArraySlot; };
  for (nb::handle spec : reads) plan.uses.push_back({index_of(spec), Mode::read});
  for (nb::handle spec : results) {
    plan.uses.push_back({index_of(spec), are_targets ? Mode::overwrite : Mode::create});
    plan.results.push_back({plan.uses.back().array, {}});
  }
  for (nb::handle spec : updates) plan.uses.push_back({index_of(spec), Mode::overwrite});
}

}  // namespace

void Plan::add_new_array(const LayoutRef& layout) {
  new_arrays.push_back(layout);
  if (!layout->device->is_gpu) bytes_to_allocate += Variable::pool_bytes_for(layout->bytes());
}

void Plan::add_view(size_t slot, const LayoutRef& layout, int64_t offset) {
  results.push_back({slot - kFirstArraySlot, layout, layout->size ? offset : 0});
}

void Plan::add_cell(int number, nb::handle dtype, nb::handle constant) {
  const DType type = dtype_from(dtype);
  const auto add = [&](bool is_second_word) {
    const uint64_t word =
        number < 0 ? pack_number(constant, type, dtype, "constant", is_second_word) : 0;
    cells.push_back({number, type, nb::borrow(dtype), word, is_second_word});
  };
  add(false);
  if (type == DType::complex128) add(true);
}

void Plan::set_name(const std::string& name) {
  static auto& names = *new std::set<std::string>;
  writer = names.insert(name).first->c_str();
}

void Plan::set_program(std::shared_ptr<Program> given, size_t slots) {
  given->name = writer;
  given->slots = slots;
  const int64_t parts = std::max(std::ssize(given->steps), std::ssize(uses));
  if (parts > kLongestShortProgram) task_weight += parts * kBytesPerStep;
  task_weight += HostPool::block_bytes(given->scratch_bytes);
  bytes_to_allocate += HostPool::block_bytes(given->scratch_bytes);
  program = std::move(given);
}

void Plan::set_cpu_program(nb::handle steps, size_t slots, int64_t scratch_bytes) {
  auto made = std::make_shared<Program>();
  made->scratch_bytes = scratch_bytes;
  for (nb::handle step : nb::borrow<nb::list>(steps)) {
    const auto& kernel = nb::cast<const Step&>(step).kernel;
    if (kernel->chunks == 0) continue;
    made->steps.push_back(kernel);
    made->cost += kernel->cost;
  }
  classify_for_fusion(*made);
  set_program(std::move(made), slots);
}

void Plan::set_gpu_program(nb::handle given, size_t slots) {
  on_gpu = true;
  set_program(std::make_shared<gpu::StagedProgram>(nb::cast<const gpu::StagedProgram&>(given)),
              slots);
}

void Plan::expect_temporaries(double bytes) {
  bytes_to_allocate += capped(static_cast<int64_t>(std::min<double>(bytes, kLargestBlock)));
}

int64_t Plan::footprint() const {
  const auto arrays = std::ssize(uses) + std::ssize(results);
  // A GPU program does not list its commands here, but has about one for each array.
  const auto steps = on_gpu ? arrays : program ? std::ssize(program->steps) : 0;
  return kPlanBytes + arrays * kBytesPerArray + steps * kBytesPerStep +
         std::ssize(cells) * int64_t{sizeof(Cell)} + (composition ? kCompositionBytes : 0) +
         (derivative ? kDerivativeBytes : 0);
}

void Plan::pack_scalars(const Arguments& arguments, Scalars& scalars) const {
  for (const Cell& cell : cells) {
    scalars.push_back(cell.number < 0
                          ? cell.constant
                          : pack_number(arguments.numbers[cell.number], cell.dtype,
                                        cell.numpy_dtype, program->name, cell.is_second_word));
  }
  for (const Guard& guard : guards) {
    const bool is_real = cells[guard.lower].dtype == DType::float64;
    if (is_real ? holds<double>(guard, scalars) : holds<int64_t>(guard, scalars)) continue;
    nb::list numbers;
    for (PyObject* number : arguments.numbers) numbers.append(nb::handle(number));
    call(python.refuse_by_guard, program->name, guard.message, numbers);
  }
}

void Plan::enqueue(std::span<Array* const> arrays, const Accesses& accesses, const Scalars& scalars,
                   bool is_recorded_write) const {
  const Lane lane = this->lane();
  auto task = std::make_unique<Task>(lane, program, accesses);
  task->scalars = scalars;
  task->is_recorded_write = is_recorded_write;
  task->weight += task_weight;
  task->is_last_try = exceeds_machine(bytes_to_allocate);
  task->bytes_to_allocate = task->is_last_try ? 0 : bytes_to_allocate;
  if (on_gpu) {
    // A GPU's memory is taken at the launch, long before the work is done.
    const auto& staged = static_cast<const gpu::StagedProgram&>(*program);
    task->weight += kLaunchBytes + gpu::weight_of(staged.bytes_allocated);
    if (staged.calls_python) ensure_thread(Lane::reference);
  }
  if (lane == Lane::reference) {
    std::vector<Window> inputs, outputs;
    for (size_t i = 0; i < uses.size(); ++i) {
      const Window window{i, arrays[uses[i].array]->layout};
      (uses[i].mode == Mode::read ? inputs : outputs).push_back(window);
    }
    attach_reference(*task, reference, std::move(inputs), std::move(outputs));
  }
  submit(std::move(task), arrays);
}

nb::object Plan::launch(const Arguments& arguments, nb::handle array_class,
                        bool is_recorded_write) const {
  CallArrays arrays(arguments);
  if (program) {
    Scalars scalars;
    pack_scalars(arguments, scalars);
    wait_for_memory(bytes_to_allocate);
    for (const LayoutRef& layout : new_arrays) {
      arrays.push_back(Array::from(Array::fresh(array_class, *layout).release()));
    }

    Accesses accesses;
    for (auto [index, mode] : uses) {
      const Array& array = *arrays[index];
      if (mode == Mode::overwrite && !array.is_whole_storage()) mode = Mode::update;
      accesses.push_back(array.access(kFirstArraySlot + index, mode));
    }

    if (const double loss = kQueuingCost - program->cost; loss > 0) {
      callers.allowance = std::min(callers.allowance + loss, kInlineAllowance);
    }
    // From this test to the end of an inline run, nothing may let go of the GIL.
    const bool is_inline = lane() == Lane::kernel && are_free(accesses) &&
                           (is_cheap(*program) || spend_allowance(*program));
    if (!is_inline) wait_for_room(program.get(), &accesses);
    // Only now, since Ctrl-C may end that wait, and autograd takes a counted write for a made one.
    for (const auto [index, mode] : uses) {
      if (mode == Mode::overwrite) arrays[index]->variable->count_write(writer);
    }
    if (draws_on) {
      scalars[0] = draws_on->generator.key;
      scalars[1] = draws_on->generator.draws++;
    }
    if (!is_inline || !run_inline(*program, accesses, scalars, arrays)) {
      if (is_inline) wait_for_room(program.get(), &accesses);
      enqueue(arrays, accesses, scalars, is_recorded_write);
    }
  }

  const auto build = [&](const Result& result) {
    Array& array = *arrays[result.array];
    return result.view ? array.view(array_class, *result.view, array.offset + result.offset)
                       : nb::borrow(&array.ob_base);
  };
  if (results.size() == 1) return build(results.front());
  nb::list several;
  for (const Result& result : results) several.append(build(result));
  return several;
}

void bind_plans(nb::module_& module) {
  module.attr("SCALAR_SLOT") = kScalarSlot;
  module.attr("SCRATCH_SLOT") = kScratchSlot;
  module.attr("FIRST_ARRAY_SLOT") = kFirstArraySlot;

  nb::class_<Plan>(module, "Plan")
      .def(nb::init<>())
      .def("set_program",
           [](Plan& plan, const std::string& name, nb::list steps, size_t slots, int64_t scratch) {
             plan.set_name(name);
             plan.set_cpu_program(steps, slots, scratch);
           })
      .def("add_cell", &Plan::add_cell)
      .def("set_uses", set_uses)
      .def("add_new_array",
           [](Plan& plan, nb::handle spec) { plan.add_new_array(Layout::of(spec)); })
      .def("add_guard",
           [](Plan& plan, size_t lower, size_t upper, bool strict, nb::object message) {
             plan.guards.push_back({lower, upper, strict, std::move(message)});
           })
      .def("add_result",
           [](Plan& plan, size_t slot) { plan.results.push_back({slot - kFirstArraySlot, {}}); })
      .def("add_view",
           [](Plan& plan, size_t slot, nb::handle spec) {
             const LayoutRef view = Layout::of(spec);
             plan.add_view(slot, view, view->size ? Place(spec).offset : 0);
           })
      .def("expect_temporaries", &Plan::expect_temporaries)
      .def("draw_on", [](Plan& plan, Device& device) { plan.draws_on = &device; })
      .def("set_gpu_program",
           [](Plan& plan, const std::string& name, nb::handle program, size_t slots) {
             plan.set_name(name);
             plan.set_gpu_program(program, slots);
           })
      .def_rw("derivative", &Plan::derivative)
      .def_rw("composition", &Plan::composition)
      .def_rw("reference", &Plan::reference);
}

}  // namespace plait
