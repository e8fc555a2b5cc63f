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

// A queued task keeps its program alive after the cache has dropped it. That matters only for a
// long program, since a short one is nearly always shared with many other tasks.
constexpr int64_t kLongestShortProgram = 16;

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

void install(Plan& plan, std::shared_ptr<Program> program, std::string name, size_t slots) {
  static auto& names = *new std::set<std::string>;
  plan.writer = names.insert(name).first->c_str();
  program->name = std::move(name);
  program->slots = slots;
  const int64_t parts = std::max(std::ssize(program->steps), std::ssize(plan.uses));
  if (parts > kLongestShortProgram) plan.task_weight += parts * kBytesPerStep;
  plan.task_weight += HostPool::block_bytes(program->scratch_bytes);
  plan.bytes_to_allocate += HostPool::block_bytes(program->scratch_bytes);
  plan.program = std::move(program);
}

void set_gpu_program(Plan& plan, std::string name, const gpu::StagedProgram& program,
                     size_t slots) {
  plan.on_gpu = true;
  install(plan, std::make_shared<gpu::StagedProgram>(program), std::move(name), slots);
}

void set_program(Plan& plan, std::string name, nb::list steps, size_t slots,
                 int64_t scratch_bytes) {
  auto program = std::make_shared<Program>();
  program->scratch_bytes = scratch_bytes;
  for (nb::handle item : steps) {
    const auto& kernel = nb::cast<const Step&>(item).kernel;
    if (kernel->chunks == 0) continue;
    program->steps.push_back(kernel);
    program->cost += kernel->cost;
  }
  classify_for_fusion(*program);
  install(plan, std::move(program), std::move(name), slots);
}

// The results are new arrays unless they are targets. Each list is of Specs.
void set_arrays(Plan& plan, nb::list reads, nb::list results, bool are_targets,
                nb::handle updates) {
  const auto index_of = [](nb::handle spec) { return Place(spec).slot - kFirstArraySlot; };
  for (nb::handle spec : reads) plan.uses.push_back({index_of(spec), Mode::read});
  for (nb::handle spec : results) {
    plan.uses.push_back({index_of(spec), are_targets ? Mode::overwrite : Mode::create});
    plan.results.push_back({plan.uses.back().array, {}});
    if (are_targets) continue;
    const Layout& layout = *plan.new_arrays.emplace_back(Layout::of(spec));
    if (!layout.device->is_gpu) plan.bytes_to_allocate += Variable::pool_bytes_for(layout.bytes());
  }
  for (nb::handle spec : updates) plan.uses.push_back({index_of(spec), Mode::overwrite});
}

void add_cell(Plan& plan, int number, nb::handle dtype, nb::handle constant) {
  const DType type = dtype_from(dtype);
  plan.cells.push_back({number, type, nb::borrow(dtype),
                        number < 0 ? pack_number(constant, type, dtype, "constant") : 0});
}

}  // namespace

int64_t Plan::footprint() const {
  const auto arrays = std::ssize(uses) + std::ssize(results);
  // A GPU program does not list its commands here, but has about one for each array.
  const auto steps = on_gpu ? arrays : program ? std::ssize(program->steps) : 0;
  return kPlanBytes + arrays * kBytesPerArray + steps * kBytesPerStep +
         std::ssize(cells) * int64_t{sizeof(Cell)};
}

void Plan::pack_scalars(const Arguments& arguments, Scalars& scalars) const {
  for (const Cell& cell : cells) {
    scalars.push_back(cell.number < 0 ? cell.constant
                                      : pack_number(arguments.numbers[cell.number], cell.dtype,
                                                    cell.numpy_dtype, program->name));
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
      .def("__init__", [](Plan* self) { new (self) Plan{.reference = nb::none()}; })
      .def("set_program", set_program)
      .def("add_cell", add_cell)
      .def("set_arrays", set_arrays)
      .def("add_guard",
           [](Plan& plan, size_t lower, size_t upper, bool strict, nb::object message) {
             plan.guards.push_back({lower, upper, strict, std::move(message)});
           })
      .def("add_result",
           [](Plan& plan, size_t slot) { plan.results.push_back({slot - kFirstArraySlot, {}}); })
      .def("add_view",
           [](Plan& plan, size_t slot, nb::handle description) {
             const LayoutRef view = Layout::of(description);
             const int64_t offset = view->size ? nb::cast<int64_t>(description.attr("offset")) : 0;
             plan.results.push_back({slot - kFirstArraySlot, view, offset});
           })
      .def("expect_temporaries",
           [](Plan& plan, double bytes) {
             plan.bytes_to_allocate +=
                 capped(static_cast<int64_t>(std::min<double>(bytes, kLargestBlock)));
           })
      .def("draw_on", [](Plan& plan, Device& device) { plan.draws_on = &device; })
      .def("set_gpu_program", set_gpu_program)
      .def_rw("derivative", &Plan::derivative)
      .def_rw("composition", &Plan::composition)
      .def_rw("reference", &Plan::reference);
}

}  // namespace plait
