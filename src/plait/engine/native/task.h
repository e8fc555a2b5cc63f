// A unit of queued work, and the rules by which failures pass through it.
#pragma once

#include <coroutine>
#include <memory>
#include <optional>
#include <vector>

#include "engine/native/program.h"
#include "engine/native/timeline.h"

namespace plait {

namespace gpu {
class OperatorRun;
}

class Fusion;

enum class Lane : uint8_t {
  reference,  // our own Python code
  closure,    // a user's
  kernel,     // native, without the GIL
  gpu,        // likewise, and it launches work on a GPU
};

using Accesses = SmallVector<Access, 3>;
using Scalars = SmallVector<uint64_t, 4>;

// How a submitter follows its own task, which is deleted when it finishes.
// Guarded by the scheduler's lock.
struct Ticket {
  Task* task = nullptr;   // null once finished
  bool reserved = false;  // the submitter means to run it, so no lane gets it
  FailurePtr failure;
};

struct Task {
  enum class State : uint8_t { waiting, reserved, offered, running, postponed };

  Task(Lane lane, std::shared_ptr<const Program> program, const Accesses& accesses)
      : lane(lane), program(std::move(program)), accesses(accesses) {}

  static void* operator new(size_t bytes);  // needs the GIL
  static void operator delete(void* memory);

  // Joins the queue of each variable, and counts in `obstacles` those that it must wait for.
  void join_variables();

  // Once nothing is in its way: gathers the failures of its inputs. Any means that it is skipped.
  // A GPU task may learn of `more` later, from checks that were still running on the device.
  void inherit_failures(Ledger& ledger, std::span<const FailurePtr> more = {});

  void fail(Ledger& ledger, Fault fault, Kept replica = {}, Kept original = {});

  // Marks what it wrote as good, or as failed.
  void mark_outputs();

  // A kernel task is handed out in pieces: the chunks of a step that has several, or else, as one
  // piece, the allocation and all the steps up to the next such step.
  int64_t count_pieces() const;
  std::optional<Fault> run_piece(int64_t piece, int threads);
  // Whether a thread that waits may run the next piece, and still answer Ctrl-C promptly.
  bool is_next_piece_brief() const;
  bool may_lead() const { return may_fuse && program->fuses_as == Program::Fuses::elementwise; }
  bool is_computed() const { return has_memory && step == work().steps.size(); }
  // Starts loading what retiring it will touch, which a long kernel has pushed out of the cache.
  void prefetch_for_retiring() const;

  // Fixed at submission, except that a GPU operator visits the reference lane to call Python.
  Lane lane;
  gpu::OperatorRun* gpu_run = nullptr;  // null unless it is a GPU operator
  int priority = 0;
  bool is_recorded_write = false;  // if it fails, its targets no longer match autograd's graph
  bool is_long_reference = false;  // so the main thread leaves it to the lane
  int64_t weight = sizeof(Task);   // its share of the backlog
  int64_t bytes_to_allocate = 0;   // of the host's pool, for its outputs and scratch
  std::shared_ptr<const Program> program;
  Accesses accesses;
  Scalars scalars;
  Kept job;  // the Python side of a closure or reference
  CallSite site;
  std::shared_ptr<Ticket> ticket;
  std::shared_ptr<Timeline> timeline;  // null unless it is traced

  // Guarded by the scheduler's lock.
  Sequence sequence = 0;
  Task* older = nullptr;
  Task* newer = nullptr;
  Task* more_urgent = nullptr;  // in the ready queue's list
  Task* less_urgent = nullptr;
  State state = State::waiting;
  bool is_in_ready_list = false;
  bool is_admitted_to_gpu = false;
  bool is_launched = false;
  bool ran_on_worker = false;
  bool is_last_try = false;   // a failed allocation is not tried again
  bool half_written = false;  // it failed, and may have changed its arrays before that
  bool inherited = false;     // a parent process's closure or GPU task, which will never run here
  bool is_dormant = false;    // a parent process's task that nothing in this one needs yet
  bool may_fuse = false;      // until it starts, or joins a pass
  bool is_held = false;
  bool is_computed_by_leader = false;
  Task* leader = nullptr;          // of the pass that is doing its work
  std::shared_ptr<Fusion> fusion;  // the pass that it leads
  uint32_t obstacles = 0;
  int64_t pieces = 0, pieces_taken = 0, pieces_from_back = 0, pieces_done = 0;
  std::unique_ptr<std::pair<int64_t, Fault>>
      first_fault;                   // of the lowest piece, whichever ran first
  std::vector<FailurePtr> failures;  // oldest first

  // Changed only by a thread that has the task to itself.
  bool has_memory = false;            // a kernel task has allocated its outputs and scratch
  uint32_t step = 0;                  // the next one to run
  std::unique_ptr<Frame> frame;       // kept from one piece to the next
  std::coroutine_handle<> suspended;  // where a GPU operator goes on when its lane takes it

 private:
  const Program& work() const;
  void run_undivided_steps(const Frame& memory);
  Range span_of(const Access& access) const;
  bool invalidates(const Access& access) const;
};

}  // namespace plait
