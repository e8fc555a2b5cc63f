#include "engine/native/fusion.h"

#include <ranges>

namespace plait {
namespace {

// Smaller arrays are in the cache anyway, and shorter rows would not repay a call of each loop.
constexpr int64_t kFewestElements = 4096;
constexpr int64_t kShortestRow = 64;

// A segment of a reduction is computed into a buffer, which should stay in the cache.
constexpr int64_t kLargestSegmentBytes = 4 << 20;

// If the input has to be stored anyway, only short segments gain. Longer ones would leave the
// cache, and threads cannot share one.
constexpr int64_t kLargestStoredSegmentBytes = 64 << 10;

int64_t count_elements(const Dims& shape) {
  int64_t size = 1;
  for (const int64_t each : shape) size *= each;
  return size;
}

bool is_contiguous(const Elements& elements, const Dims& shape) {
  int64_t stride = elements.itemsize;
  for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) {
    if (elements.strides[axis] != stride) return false;
  }
  return true;
}

bool have_same_pattern(const Elements& a, const Elements& b) {
  return a.itemsize == b.itemsize && std::ranges::equal(a.strides, b.strides);
}

const Dims& shape_of(const Program& program) { return program.steps[0]->instruction()->shape; }

const gpu::Device* gpu_of(const Program& program) {
  const Kernel& first = *program.steps[0];
  return first.instruction() ? first.instruction()->gpu : first.reduction()->gpu;
}

int64_t count_reduced(const Program& program) {
  const Reduction& reduction = *program.steps[0]->reduction();
  return reduction.start_of(reduction.segments);
}

int64_t start_of(const Access& access, const Elements& elements) {
  return access.offset + elements.offset;
}

const Access& access_in(const Task& task, size_t slot) {
  return *std::ranges::find(task.accesses, slot, &Access::slot);
}

// Whether the caller has dropped it, and no task after `last` uses it.
bool is_dead_after(const Variable& variable, const Task& last) {
  return variable.orphaned && variable.last()->task->sequence <= last.sequence;
}

bool is_elementwise(const Program& program) {
  return std::ranges::all_of(program.steps, [&](const auto& step) {
    return step->instruction() && std::ranges::equal(step->instruction()->shape, shape_of(program));
  });
}

// The steps after the first may combine its results, but must be known not to read its input.
bool is_reduction(const Program& program) {
  const Reduction* first = program.steps[0]->reduction();
  if (!first || first->input.slot < kFirstArraySlot) return false;
  const int64_t segment_bytes = first->start_of(1) * first->input.itemsize;
  if (segment_bytes == 0 || segment_bytes > kLargestSegmentBytes) return false;
  return std::ranges::all_of(program.steps | std::views::drop(1),
                             [&](const auto& step) { return !step->may_use(first->input.slot); });
}

}  // namespace

void classify_for_fusion(Program& program) {
  if (program.steps.empty()) return;
  if (is_elementwise(program)) {
    const auto has_long_rows = [](const auto& step) {
      return step->instruction()->row_size >= kShortestRow;
    };
    program.fuses_as = Program::Fuses::elementwise;
    program.is_worth_fusing = count_elements(shape_of(program)) >= kFewestElements &&
                              std::ranges::all_of(program.steps, has_long_rows);
  } else if (is_reduction(program)) {
    program.fuses_as = Program::Fuses::reduction;
    program.is_worth_fusing = count_reduced(program) >= kFewestElements;
  }
}

bool can_follow(const Program& first, const Program& next) {
  if (gpu_of(first) != gpu_of(next)) return false;
  if (next.fuses_as == Program::Fuses::elementwise) {
    return std::ranges::equal(shape_of(first), shape_of(next));
  }
  return count_reduced(next) == count_elements(shape_of(first));
}

bool Fusion::add(Task& task) {
  if (tasks.size() == (task.gpu_run ? kMostGpuTasks : kMostTasks)) return false;
  const size_t value_count = values.size(), line_count = lines.size();
  const bool is_elementwise = task.program->fuses_as == Program::Fuses::elementwise;
  if (is_elementwise ? add_elementwise(task) : add_reduction(task)) {
    tasks.push_back(&task);
    for (Value& value : std::span(values).subspan(value_count)) value.task = &task;
    return true;
  }
  values.resize(value_count);
  lines.resize(line_count);
  return false;
}

bool Fusion::add_elementwise(Task& task) {
  if (lines.size() + task.program->steps.size() > kMostLines) return false;
  first_of_task_ = values.size();
  for (const auto& step : task.program->steps) {
    Line& line = lines.emplace_back(step->instruction());
    const std::vector<Elements>& operands = line.instruction->operands;
    for (size_t i = 0; i < operands.size(); ++i) {
      const Elements& elements = operands[i];
      const bool writes = i + 1 == operands.size();
      std::optional<size_t> value;
      if (elements.slot == kScalarSlot) {
        value = values.size();
        values.push_back(
            {&elements, nullptr, reinterpret_cast<char*>(task.scalars.data()) + elements.offset});
      } else if (elements.slot != kScratchSlot) {
        value = array_value(access_in(task, elements.slot), elements, writes);
      } else if (is_contiguous(elements, line.instruction->shape)) {
        value = scratch_value(elements, writes);
      }
      if (!value) return false;
      line.values[i] = static_cast<uint16_t>(*value);
    }
  }
  return true;
}

// Returns nothing if this use would break F2.
std::optional<size_t> Fusion::array_value(const Access& access, const Elements& elements,
                                          bool writes) {
  size_t same = values.size();
  // No task used a new array before its creator, so the search is short for temporaries.
  const size_t first = access.mode == Mode::create ? first_of_task_ : 0;
  for (size_t i = values.size(); i-- > first;) {
    const Value& other = values[i];
    if (!other.access || other.access->variable != access.variable) continue;
    if (start_of(*other.access, *other.elements) == start_of(access, elements) &&
        have_same_pattern(*other.elements, elements)) {
      same = i;
    } else if ((writes || other.is_written) && other.access->range.meets(access.range)) {
      return {};
    }
    if (other.access->mode == Mode::create) break;
  }
  if (same == values.size()) values.push_back({&elements, &access});
  values[same].is_written |= writes;
  return same;
}

// Each write to scratch gives a new register, and a read must be of exactly one of those.
std::optional<size_t> Fusion::scratch_value(const Elements& elements, bool writes) {
  if (writes) {
    values.push_back({.elements = &elements, .is_written = true, .is_register = true});
    return values.size() - 1;
  }
  for (size_t i = values.size(); i-- > first_of_task_;) {
    const Elements& written = *values[i].elements;
    if (written.slot != kScratchSlot || written.offset != elements.offset) continue;
    if (have_same_pattern(written, elements)) return i;
    break;
  }
  return {};
}

// It is worth taking if its input then needs no memory, or is read while it is still in the cache.
bool Fusion::add_reduction(Task& task) {
  const Reduction& candidate = *task.program->steps[0]->reduction();
  const Access& input = access_in(task, candidate.input.slot);
  const auto is_input_or_new = [&](const Access& access) {
    return &access == &input || access.mode == Mode::create;
  };
  const bool has_short_segments =
      !task.gpu_run &&
      candidate.start_of(1) * candidate.input.itemsize <= kLargestStoredSegmentBytes;
  const auto found = std::ranges::find_if(values, [&](const Value& value) {
    return value.access && value.access->variable == input.variable;
  });
  if (found == values.end() || found->access->mode != Mode::create ||
      start_of(*found->access, *found->elements) != start_of(input, candidate.input) ||
      found->elements->itemsize != candidate.input.itemsize ||
      !is_contiguous(*found->elements, lines[0].instruction->shape) ||
      !(has_short_segments || is_dead_after(*input.variable, task)) ||
      !std::ranges::all_of(task.accesses, is_input_or_new)) {
    return false;
  }
  reduction = &candidate;
  reduced_value = found - values.begin();
  return true;
}

void Fusion::find_registers() {
  for (Value& value : values) {
    if (!value.access || value.access->mode != Mode::create) continue;
    value.is_register = is_dead_after(*value.access->variable, *tasks.back()) &&
                        is_contiguous(*value.elements, lines[0].instruction->shape);
  }
}

std::unique_ptr<Frame> Fusion::prepare(int threads) {
  for (Value& value : values) {
    if (!value.access || value.is_register) continue;
    Variable& variable = *value.access->variable;
    variable.allocate();
    value.address = variable.data() + start_of(*value.access, *value.elements);
  }

  // The steps that follow the pass are those of the reduction, in that task's own slots.
  Task& last = *tasks.back();
  Accesses results;
  program.steps.resize(1);
  if (reduction) {
    program = *last.program;
    for (const Access& access : last.accesses) {
      if (access.writes())
        results.push_back(
            make_access(access.variable, access.offset, access.range, access.slot, access.mode));
    }
  }
  program.steps[0] = make_kernel(*this, threads, program.scratch_bytes);
  program.cost += program.steps[0]->cost;
  return std::make_unique<Frame>(program, results, last.scalars.data());
}

}  // namespace plait
