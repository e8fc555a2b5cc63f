// The one door through which the engine is observed: a record of each task and of each blocked
// caller, kept while any trace is on. All of it needs the GIL, which also fixes the order (I6).
#pragma once

#include <span>

#include "engine/native/array.h"

namespace plait {

inline constinit bool is_tracing = false;

// A call's arrays in the order of their slots, with null for a Var.
using SlotArrays = std::span<Array* const>;

// For a task that is submitted next, with no Python code in between.
void trace_submission(Task& task, SlotArrays arrays);

// For a task that has just run on this thread, since `start`.
void trace_inline(const Program& program, const Accesses& accesses, SlotArrays arrays,
                  Instant start);

// Records that the calling thread is blocked for as long as this lives.
class Blocked {
 public:
  struct Record;

  explicit Blocked(const char* reason) {
    if (is_tracing) [[unlikely]] {
      begin(reason);
    }
  }
  Blocked(const Blocked&) = delete;
  ~Blocked() {
    if (record_) end();
  }

 private:
  void begin(const char* reason);
  void end();

  std::shared_ptr<Record> record_;
};

void bind_trace(nb::module_& module);

}  // namespace plait
