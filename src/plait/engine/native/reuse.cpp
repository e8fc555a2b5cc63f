#include "engine/native/reuse.h"

#include "engine/native/fusion.h"

namespace plait {
namespace {

// Whether the caller has dropped it, and only the tasks from `first` to `last` still use it.
bool is_left_to(const Variable& variable, const Task& first, const Task& last) {
  return variable.orphaned && variable.first()->task->sequence >= first.sequence &&
         variable.last()->task->sequence <= last.sequence;
}

// Whether each element of one would lie exactly on the same element of the other.
bool coincide(const Fusion::Value& a, const Fusion::Value& b) {
  return a.access->offset + a.elements->offset == b.access->offset + b.elements->offset &&
         a.elements->itemsize == b.elements->itemsize &&
         std::ranges::equal(a.elements->strides, b.elements->strides);
}

// An input may be overwritten from the line that last reads it, and only element for element.
void reuse_in(const Fusion& pass) {
  std::vector<const Fusion::Value*> spent;
  std::vector<int> reads_left(pass.values.size()), writes(pass.values.size());
  const auto inputs_of = [](const Fusion::Line& line) {
    return std::span(line.values).first(line.instruction->operands.size() - 1);
  };
  const auto is_spare = [&](const Fusion::Value& value) {
    const auto shares_storage = [&](const Fusion::Value& other) {
      return other.access && other.access->variable == value.access->variable;
    };
    return value.access && !value.is_written &&
           is_left_to(*value.access->variable, *pass.tasks.front(), *pass.tasks.back()) &&
           std::ranges::count_if(pass.values, shares_storage) == 1;
  };

  for (const Fusion::Line& line : pass.lines) {
    for (const size_t input : inputs_of(line)) ++reads_left[input];
  }
  for (const Fusion::Line& line : pass.lines) {
    for (const size_t input : inputs_of(line)) {
      const Fusion::Value& value = pass.values[input];
      if (--reads_left[input] == 0 && is_spare(value)) spent.push_back(&value);
    }
    const size_t output = line.values[inputs_of(line).size()];
    const Fusion::Value& result = pass.values[output];
    if (++writes[output] > 1 || result.is_register || result.access->mode != Mode::create) continue;
    for (const Fusion::Value* input : spent) {
      if (coincide(result, *input)) result.access->variable->take_memory(*input->access->variable);
    }
  }
}

}  // namespace

void reuse_dropped_inputs(Task& leader) {
  if (leader.fusion) return reuse_in(*leader.fusion);
  const auto is_dropped_input = [&](const Access& access) {
    return !access.writes() && is_left_to(*access.variable, leader, leader);
  };
  if (std::ranges::none_of(leader.accesses, is_dropped_input)) return;
  if (Fusion alone; alone.add(leader)) reuse_in(alone);
}

void undo_reuse(const Fusion& pass) {
  for (const Fusion::Value& result : pass.values) {
    if (!result.access || result.access->mode != Mode::create) continue;
    for (const Fusion::Value& input : pass.values) {
      if (input.access && !input.is_written) {
        result.access->variable->return_memory(*input.access->variable);
      }
    }
  }
}

}  // namespace plait
