// A block covers exactly the code that it encloses.
//
// The open blocks of a thread or an asyncio task are an immutable list in a context variable. But
// a generator shares the context of whoever resumes it. So a block that a generator opens is kept
// under the generator's frame instead, and counts only while that frame is on the stack.
//
// Entering and leaving run no bytecode, so Ctrl-C cannot leave a block open.
#include "engine/native/modes.h"

#include <nanobind/stl/optional.h>

#include <algorithm>
#include <memory>
#include <unordered_map>
#include <vector>

#include "engine/native/device.h"

namespace plait {
namespace {

// What a block sets. Sync and debug mode can only be turned on.
struct ModeChange {
  std::optional<bool> recording, training;
  bool sync = false;
  Checks checks = Checks::none;
  std::optional<PyObject*> context;

  void apply(Modes& modes) const {
    modes = {recording.value_or(modes.recording), training.value_or(modes.training),
             sync || modes.sync, std::max(checks, modes.checks), context.value_or(modes.context)};
  }
};

struct Block {
  ModeChange change;
  const void* manager = nullptr;  // the object after `with`, for comparison only
  const void* frame = nullptr;    // the one that entered it, likewise
  uint64_t inside_generator = 0;  // the `id` of the innermost generator's list that encloses it
};

// Outermost first.
struct BlockList {
  BlockList() { ++block_lists; }
  BlockList(const BlockList&) = delete;
  ~BlockList() { --block_lists; }

  std::vector<Block> blocks;
};

struct TaskBlocks : BlockList {
  Modes modes;  // after all of them
};

struct GeneratorBlocks : BlockList {
  uint64_t id;
  nb::object frame;  // keeps its address from being reused, but does not keep the generator alive
};

PyObject* task_variable = nullptr;  // the context variable, which holds a TaskBlocks or None
auto& generators = *new std::unordered_map<const PyObject*, GeneratorBlocks>;

nb::object task_blocks() {
  PyObject* value = nullptr;
  PyContextVar_Get(task_variable, Py_None, &value);
  return checked(value);
}

void set_task_blocks(std::vector<Block> blocks) {
  nb::object value = nb::none();
  if (!blocks.empty()) {
    auto list = std::make_unique<TaskBlocks>();
    for (const Block& block : blocks) block.change.apply(list->modes);
    list->blocks = std::move(blocks);
    value = nb::cast(list.release(), nb::rv_policy::take_ownership);
  }
  // Python 3.11 could run a finaliser halfway through, and that may set a context variable too.
  const bool was_collecting = PyGC_Disable();
  PyObject* const token = PyContextVar_Set(task_variable, value.ptr());
  if (was_collecting) PyGC_Enable();
  checked(token);
}

// Each generator or coroutine that is running has an entry on the thread's stack of exceptions.
bool may_be_in_generator() { return PyThreadState_Get()->exc_info->previous_item != nullptr; }

// The blocks that cover the running code. It has a copy of the task's list, to be edited and saved.
struct CoveringBlocks {
  CoveringBlocks() {
    if (!generators.empty() && may_be_in_generator()) {
      for (PythonFrame frame = PythonFrame::current(); frame; frame = frame.caller()) {
        const auto found = generators.find(frame.ptr());
        if (found != generators.end()) of_generators.insert(of_generators.begin(), &found->second);
      }
    }
    const nb::object list = task_blocks();
    if (!list.is_none()) of_task = nb::inst_ptr<TaskBlocks>(list)->blocks;
  }

  struct Place {
    Block* block;
    GeneratorBlocks* generator;  // null for one of the task's
  };

  std::vector<Place> outermost_first() {
    std::vector<Place> places;
    auto next = of_generators.begin();
    const auto add_generators_before = [&](auto end) {
      for (; next != end; ++next) {
        for (Block& block : (*next)->blocks) places.push_back({&block, *next});
      }
    };
    for (Block& block : of_task) {
      const auto enclosing = std::ranges::find(next, of_generators.end(), block.inside_generator,
                                               &GeneratorBlocks::id);
      if (enclosing != of_generators.end()) add_generators_before(enclosing + 1);
      places.push_back({&block, nullptr});
    }
    add_generators_before(of_generators.end());
    return places;
  }

  template <class Matches>
  std::optional<Place> innermost(Matches matches) {
    const std::vector<Place> places = outermost_first();
    const auto found = std::find_if(places.rbegin(), places.rend(),
                                    [&](const Place& place) { return matches(*place.block); });
    return found == places.rend() ? std::nullopt : std::optional(*found);
  }

  std::vector<Block> of_task;
  std::vector<GeneratorBlocks*> of_generators;  // outermost first
};

// Whether the function opens blocks for its caller.
bool is_entering(const PythonFrame& frame) {
  return frame.is_named({"__enter__", "__aenter__", "enter_context", "enter_async_context"});
}

// The generator that is opening a block, if any. One that serves as a context manager or a pytest
// fixture does not count, since its block is meant for the code that runs while it is suspended.
PythonFrame entering_generator() {
  if (!may_be_in_generator()) return {};
  PythonFrame frame = PythonFrame::current();
  for (;;) {
    while (frame && is_entering(frame)) frame = frame.caller();
    if (!frame || !frame.is_generator()) return {};
    PythonFrame driver = frame.caller();
    while (driver && driver.is_generator()) driver = driver.caller();
    if (driver && driver.is_named({"call_fixture_func"})) return {};
    if (!driver || !is_entering(driver)) return frame;
    frame = driver;
  }
}

void enter(nb::handle manager, const ModeChange& change) {
  Block block{change, manager.ptr(), PyEval_GetFrame()};
  if (const PythonFrame generator = entering_generator()) {
    static uint64_t last_id = 0;
    GeneratorBlocks& list = generators[generator.ptr()];
    if (!list.frame) list.id = ++last_id, list.frame = generator;
    list.blocks.push_back(block);
    return;
  }
  CoveringBlocks covering;
  if (!covering.of_generators.empty()) block.inside_generator = covering.of_generators.back()->id;
  covering.of_task.push_back(block);
  set_task_blocks(std::move(covering.of_task));
}

// The collector may close an abandoned coroutine from within any other task, whose own blocks of
// the same manager must stay open. So for GeneratorExit the frame has to match too.
void leave(nb::handle manager, nb::args exception) {
  const void* const frame = PyEval_GetFrame();
  const bool is_closing = exception.size() > 0 && exception[0].is(nb::handle(PyExc_GeneratorExit));
  CoveringBlocks covering;
  auto place = covering.innermost(
      [&](const Block& block) { return block.manager == manager.ptr() && block.frame == frame; });
  if (!place) {
    place = covering.innermost([&](const Block& block) { return block.manager == manager.ptr(); });
    if (!place || (is_closing && !place->generator)) return;
  }
  std::vector<Block>& blocks = place->generator ? place->generator->blocks : covering.of_task;
  blocks.erase(blocks.begin() + (place->block - blocks.data()));
  if (!place->generator) return set_task_blocks(std::move(blocks));
  if (blocks.empty()) generators.extract(place->generator->frame.ptr());
}

// Changes a mode until the end of the innermost block that sets it, or for good if there is none.
template <class T>
void set_mode(std::optional<T> ModeChange::* mode, T value) {
  CoveringBlocks covering;
  const auto place =
      covering.innermost([&](const Block& block) { return (block.change.*mode).has_value(); });
  Block& block = place ? *place->block : *covering.of_task.emplace(covering.of_task.begin());
  block.change.*mode = value;
  set_task_blocks(std::move(covering.of_task));
}

}  // namespace

Modes find_modes() {
  if (generators.empty() || !may_be_in_generator()) [[likely]] {
    const nb::object list = task_blocks();
    return list.is_none() ? Modes{} : nb::inst_ptr<TaskBlocks>(list)->modes;
  }
  Modes modes;
  CoveringBlocks covering;
  for (const auto& place : covering.outermost_first()) place.block->change.apply(modes);
  return modes;
}

void bind_modes(nb::module_& module) {
  task_variable = checked(PyContextVar_New("plait_modes", nullptr)).release().ptr();
  nb::class_<TaskBlocks>(module, "_Blocks");
  nb::enum_<Checks>(module, "Checks")
      .value("none", Checks::none)
      .value("debug", Checks::debug)
      .value("nan", Checks::nan);

  nb::class_<ModeChange>(module, "ModeChange")
      .def(nb::init<std::optional<bool>, std::optional<bool>, bool, Checks>(), nb::kw_only(),
           nb::arg("recording").none() = nb::none(), nb::arg("training").none() = nb::none(),
           nb::arg("sync") = false, nb::arg("checks") = Checks::none)
      .def("__enter__", [](nb::handle self) { enter(self, nb::cast<const ModeChange&>(self)); })
      .def("__exit__", leave);
  nb::borrow<nb::class_<Device>>(module.attr("Device"))
      .def("__enter__",
           [](nb::object self) {
             enter(self, {.context = self.ptr()});
             return self;
           })
      .def("__exit__", leave)
      // Only a metaclass sees an assignment to a class's attribute, and Context's is nanobind's.
      .def_prop_rw_static(
          "default_ctx", [](nb::handle type) { return call(type.attr("_get_default")); },
          [](nb::handle type, nb::handle context) { call(type.attr("_set_default"), context); });

  module.def("is_recording", [] { return current_modes().recording; });
  module.def("is_training", [] { return current_modes().training; });
  module.def("default_context", [] {
    PyObject* context = current_modes().context;
    return nb::borrow(context ? context : Py_None);
  });
  module.def("set_recording", [](bool on) { set_mode(&ModeChange::recording, on); });
  module.def("set_training", [](bool on) { set_mode(&ModeChange::training, on); });
  module.def("set_default_context",
             [](nb::handle context) { set_mode(&ModeChange::context, context.ptr()); });
}

}  // namespace plait
