// A command is one operation that a stage enqueues on a stream. commands.py describes the kinds.
#pragma once

#include "engine/gpu/native/operator_run.h"
#include "engine/native/python.h"

namespace plait::gpu {

// Where an operand starts.
struct Operand {
  explicit Operand(nb::handle spec)
      : slot(nb::cast<int>(PLAIT_ATTRIBUTE(spec, slot))),
        offset(nb::cast<int64_t>(PLAIT_ATTRIBUTE(spec, offset))) {}

  Address in(const OperatorRun& run, int location) const {
    return run.address(location, slot, offset);
  }

  int slot;
  int64_t offset;
};

class Command {
 public:
  virtual ~Command() = default;
  // The location's context must be current. Throws a Fault.
  virtual void enqueue(const OperatorRun& run, int location) const = 0;
};

// The Python objects that own a command or a check.
struct CommandHandle {
  std::shared_ptr<const Command> command;
};
struct CheckHandle {
  std::shared_ptr<const Check> check;
};

template <class R, class... Args>
CommandHandle make_command(Args&&... args) {
  return {std::make_shared<const R>(std::forward<Args>(args)...)};
}

void bind_commands(nb::module_& module);
void bind_products(nb::module_& module);
void bind_simulated_kernels(nb::module_& module);

}  // namespace plait::gpu
