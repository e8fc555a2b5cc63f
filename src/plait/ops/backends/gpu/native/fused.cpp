// Describes programs for fusion, and caches the passes that fusing.py has planned.
#include "ops/backends/gpu/native/fused.h"

#include <nanobind/stl/vector.h>

#include "ops/backends/cpu/native/kernels.h"

namespace plait::gpu {
namespace {

// A pass that happens once is not worth compiling.
constexpr int kSightingsBeforePlanning = 2;

constexpr size_t kMostCached = 4096, kMostWanted = 64;

// A step that only describes what the program's commands do.
class Description : public Kernel {
  void run(char* const*, int64_t) const override {}
};

class DescribedInstruction final : public Description {
 public:
  // `owner` keeps the instruction's loop alive.
  DescribedInstruction(Instruction instruction, const Device& device,
                       std::shared_ptr<const Kernel> owner)
      : instruction_(std::move(instruction)), owner_(std::move(owner)) {
    instruction_.gpu = &device;
  }

  const Instruction* instruction() const override { return &instruction_; }

 private:
  Instruction instruction_;
  std::shared_ptr<const Kernel> owner_;
};

class SimulatedReduction final : public Description, private Reduction {
 public:
  SimulatedReduction(const Device& device, std::shared_ptr<const Kernel> kernel)
      : kernel_(std::move(kernel)), on_cpu_(*kernel_->reduction()) {
    input = on_cpu_.input;
    segments = on_cpu_.segments;
    gpu = &device;
  }

 private:
  const Reduction* reduction() const override { return this; }
  int64_t start_of(int64_t segment) const override { return on_cpu_.start_of(segment); }
  void reduce(const char* elements, char* const* slots, int64_t begin, int64_t end) const override {
    on_cpu_.reduce(elements, slots, begin, end);
  }

  std::shared_ptr<const Kernel> kernel_;
  const Reduction& on_cpu_;
};

// Its kernel needs no buffer, so each element counts as a segment.
class CudaReduction final : public Description, public Reduction {
 public:
  CudaReduction(const Device& device, nb::handle data, std::vector<int64_t> words)
      : words(std::move(words)) {
    const Place place(data);
    input = {place.slot, place.offset, itemsize_of(dtype_of(data))};
    segments = 1;
    for (const int64_t size : shape_of(data)) segments *= size;
    gpu = &device;
  }

  const std::vector<int64_t> words;  // what the planner needs to know of it

 private:
  const Reduction* reduction() const override { return this; }
  int64_t start_of(int64_t segment) const override { return segment; }
  void reduce(const char*, char* const*, int64_t, int64_t) const override {}
};

// The operands are Specs of one shape.
Instruction instruction_for(int64_t function, nb::handle operands) {
  const Dims shape = shape_of(operands[0]);
  const auto without_ones = [&](const Dims& dims) {
    Dims kept;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] > 1) kept.push_back(dims[axis]);
    }
    return kept;
  };
  // Short rows cost a GPU no more than long ones.
  Instruction instruction{
      .shape = without_ones(shape), .row_size = INT64_MAX, .function = function};
  for (nb::handle spec : operands) {
    const Place place(spec);
    const int64_t itemsize = itemsize_of(dtype_of(spec));
    instruction.operands.push_back(
        {place.slot, place.offset, itemsize, without_ones(strides_of(spec))});
  }
  return instruction;
}

// Each step is a CPU kernel, or else a function's number and its operands.
bool describe_steps(StagedProgram& program, const Device& device, nb::list steps) {
  std::vector<std::shared_ptr<const Kernel>> described;
  for (nb::handle step : steps) {
    const auto kernel = nb::isinstance<Step>(step) ? nb::cast<const Step&>(step).kernel : nullptr;
    if (kernel && !kernel->instruction()) return false;
    described.push_back(std::make_shared<DescribedInstruction>(
        kernel ? *kernel->instruction() : instruction_for(nb::cast<int64_t>(step[0]), step[1]),
        device, kernel));
  }
  program.steps = std::move(described);
  classify_for_fusion(program);
  return program.is_worth_fusing;
}

void describe_simulated_reduction(StagedProgram& program, const Device& device, nb::list steps) {
  if (steps.size() == 0 || !nb::cast<const Step&>(steps[0]).kernel->reduction()) return;
  for (nb::handle step : steps) program.steps.push_back(nb::cast<const Step&>(step).kernel);
  program.steps[0] = std::make_shared<SimulatedReduction>(device, program.steps[0]);
  classify_for_fusion(program);
}

// Only the program's first command may use `data`.
void describe_reduction(StagedProgram& program, const Device& device, nb::handle data,
                        std::vector<int64_t> words) {
  program.steps = {std::make_shared<CudaReduction>(device, data, std::move(words))};
  classify_for_fusion(program);
}

// All that the program of a pass depends on. `_read_key` in fusing.py reads it.
using Key = std::vector<int64_t>;

Key key_of(const Pass& pass) {
  const Fusion& fusion = pass.fusion;
  const Dims& shape = fusion.lines[0].instruction->shape;
  Key key{static_cast<int64_t>(pass.slots), std::ssize(shape), std::ssize(pass.places)};
  const auto append = [&](const auto& words) { key.insert(key.end(), words.begin(), words.end()); };
  append(shape);
  for (size_t i = 0; i < pass.places.size(); ++i) {
    append(std::array{static_cast<int64_t>(pass.places[i].slot), pass.places[i].offset});
    append(fusion.values[i].elements->strides);
  }
  key.push_back(fusion.reduction ? static_cast<int64_t>(fusion.reduced_value) : -1);
  if (fusion.reduction) append(static_cast<const CudaReduction*>(fusion.reduction)->words);
  for (const auto& [instruction, values] : fusion.lines) {
    key.push_back(instruction->function);
    append(std::span(values).first(instruction->operands.size()));
  }
  return key;
}

class PassCache {
 public:
  std::shared_ptr<const StagedProgram> find(const Key& key) {
    const std::lock_guard held(mutex_);
    Entry& entry = entry_for(key);
    if (entry.sightings < kSightingsBeforePlanning && wanted_.size() < kMostWanted &&
        ++entry.sightings == kSightingsBeforePlanning) {
      wanted_.push_back(key);
      wake_planner_.notify_one();
    }
    return entry.program;
  }

  // These three are for the planner. A pass stays wanted until it is answered.
  Key await_wanted() {
    const WithoutGil unlocked;
    std::unique_lock held(mutex_);
    wake_planner_.wait(held, [this] { return !wanted_.empty(); });
    return wanted_.front();
  }

  // With no program, the pass is not asked for again.
  void answer(const StagedProgram* planned) {
    const auto program = planned ? std::make_shared<StagedProgram>(*planned) : nullptr;
    const std::lock_guard held(mutex_);
    if (program) program->slots = wanted_.front()[0];
    entry_for(wanted_.front()) = {kSightingsBeforePlanning, program};
    wanted_.pop_front();
  }

  size_t count_wanted() {
    const std::lock_guard held(mutex_);
    return wanted_.size();
  }

 private:
  struct Entry {
    int sightings = 0;
    std::shared_ptr<const StagedProgram> program;
  };

  // The kernels stay loaded, so it is cheap to plan again the passes that are still in use.
  Entry& entry_for(const Key& key) {
    if (entries_.size() == kMostCached && !entries_.contains(key)) entries_.clear();
    return entries_[key];
  }

  std::mutex mutex_;  // no other lock is taken while it is held
  std::map<Key, Entry> entries_;
  std::deque<Key> wanted_;
  std::condition_variable wake_planner_;
};

PassCache& cache = *new PassCache;

}  // namespace

void bind_fused(nb::module_& module) {
  Pass::find_program = [](const Pass& pass) {
    const bool is_simulated = pass.fusion.lines[0].instruction->loop != nullptr;
    return is_simulated ? simulate_pass(pass) : cache.find(key_of(pass));
  };
  module.def("describe_steps", describe_steps);
  module.def("describe_simulated_reduction", describe_simulated_reduction);
  module.def("describe_reduction", describe_reduction);
  module.def("await_wanted_pass", [] { return cache.await_wanted(); });
  module.def(
      "answer_wanted_pass", [](const StagedProgram* program) { cache.answer(program); },
      nb::arg().none());
  module.def("count_wanted_passes", [] { return cache.count_wanted(); });
}

}  // namespace plait::gpu
