// Consecutive tasks that run as one pass over memory, in tiles that stay in the cache.
//
// They are submitted, ordered and retired like any others. But when the first one, the *leader*,
// starts, it takes over the work of those that follow it, its *members*. A new array that only they
// use, and that the caller has dropped, is never allocated. It is a *register*: one tile of memory.
//
//   F1  A task joins only if nothing but the pass is in its way, and none of its arrays has failed.
//   F2  If the pass writes some bytes, all its uses of them are element for element the same. So
//       doing all the tasks for one tile at a time gives the same result as doing them in turn.
//   F3  Each task's own loops run, on the same strides and dtypes. So the bits are the same too.
//   F4  A member retires after its leader. If the leader gets no memory, each runs by itself.
//
// engine/gpu/native/pass.h says how a pass runs on a GPU.
#pragma once

#include <memory>
#include <vector>

#include "engine/native/expression.h"
#include "engine/native/task.h"

namespace plait {

// Decides, at planning, which part a program can take in a pass.
void classify_for_fusion(Program& program);

// Whether `next` has the right kind, device and shape to be in a pass that begins with `first`.
bool can_follow(const Program& first, const Program& next);

class Fusion {
 public:
  // This bounds the time that forming a pass takes under the scheduler's lock.
  static constexpr size_t kMostTasks = 128;
  static constexpr size_t kMostLines = 192;
  // A GPU's kernel has 4 KB for its parameters, and keeps all its inputs in registers.
  static constexpr size_t kMostGpuTasks = 32;

  // One operand of the pass: a task's scalar, a part of its scratch, or an array.
  struct Value {
    const Elements* elements;
    const Access* access;  // null unless it is an array
    char* address;         // known for an array only once `prepare` has allocated it
    bool is_written, is_register;
    const Task* task;  // the first that uses it
  };
  struct Line {
    const Instruction* instruction;
    std::array<uint16_t, Instruction::kMostOperands> values;
  };

  // Set by the CPU back end. It makes the kernel that runs `lines` and then `reduction`, and may
  // ask for scratch. No more than `threads` threads will run it at once.
  static inline std::shared_ptr<const Kernel> (*make_kernel)(const Fusion&, int threads,
                                                             int64_t& scratch_bytes) = nullptr;

  // These two are called under the scheduler's lock. After `add` has refused a task, or has taken a
  // reduction, it must not be called again.
  bool add(Task& task);
  void find_registers();

  // Allocates the arrays and builds `program`, or throws a Fault.
  std::unique_ptr<Frame> prepare(int threads);

  std::span<Task* const> members() const { return std::span(tasks).subspan(1); }

  std::vector<Task*> tasks;  // the leader is the first
  std::vector<Value> values;
  std::vector<Line> lines;
  const Reduction* reduction = nullptr;  // the first step of the last task, if that is a reduction
  size_t reduced_value = 0;
  Program program;

 private:
  bool add_elementwise(Task& task);
  bool add_reduction(Task& task);
  std::optional<size_t> array_value(const Access& access, const Elements& elements, bool writes);
  std::optional<size_t> scratch_value(const Elements& elements, bool writes);

  size_t first_of_task_ = 0;  // the first value of the task that is being added
};

}  // namespace plait
