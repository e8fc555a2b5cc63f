#include "engine/native/task.h"

#include "engine/native/fusion.h"
#include "engine/native/recycler.h"

namespace plait {
namespace {

constexpr size_t kMostCompared = 64;

constexpr double kBriefPieceCost = 20e6;  // nanoseconds

constinit Recycler task_memory;

template <class T>
void prefetch(const T& object) {
  for (size_t offset = 0; offset < sizeof(T); offset += kAlignment) {
    __builtin_prefetch(reinterpret_cast<const char*>(&object) + offset);
  }
}

}  // namespace

void* Task::operator new(size_t bytes) { return task_memory.allocate(bytes); }
void Task::operator delete(void* memory) { task_memory.release(memory); }

void Task::join_variables() {
  // Writes go first, so that a variable used twice is joined once, in the stronger mode.
  for (const bool writes : {true, false}) {
    for (Access& access : accesses) {
      const Access* last = access.variable->last();
      if (access.writes() != writes || (last && last->task == this)) continue;
      access.task = this;
      access.variable->join(access, span_of(access));
    }
  }
}

// A task with very many arrays is not worth comparing each with each.
Range Task::span_of(const Access& access) const {
  if (access.range == kWhole || accesses.size() > kMostCompared) return kWhole;
  Range span = access.range;
  for (const Access& other : accesses) {
    if (other.variable == access.variable) span = span.with(other.range);
  }
  return span;
}

void Task::inherit_failures(Ledger& ledger, std::span<const FailurePtr> more) {
  for (const FailurePtr& failure : more) insert_by_age(failures, failure);
  for (const Access& access : accesses) {
    const auto& taint = access.variable->taint;
    if (taint && access.needs_old_data()) taint->collect(sequence, access.range, failures);
  }
  if (failures.empty()) return;
  // What a GPU's checks will say is not known yet, and the task comes back here once it is.
  const auto is_on_gpu = [](const Access& access) { return access.variable->is_on_gpu(); };
  if (state == State::waiting && std::ranges::any_of(accesses, is_on_gpu)) return;

  // If all of them were raised before this call, nothing would show that a closure was skipped or
  // that a sound array missed a write. Such a task fails anew, for the same cause.
  const auto was_unraised = [&](const FailurePtr& failure) {
    return failure->was_unraised_at(sequence);
  };
  const auto is_silent = [&](const Access& access) {
    return access.writes() && !invalidates(access);
  };
  if (std::ranges::none_of(failures, was_unraised) &&
      (lane == Lane::closure || std::ranges::any_of(accesses, is_silent))) {
    failures = {std::make_shared<Failure>(failures.front()->cause, sequence)};
    ledger.record(failures.front());
  }
}

void Task::fail(Ledger& ledger, Fault fault, Kept replica, Kept original) {
  auto cause =
      std::make_shared<Cause>(program->name, std::move(site), std::move(fault), std::move(replica));
  failures = {std::make_shared<Failure>(std::move(cause), sequence)};
  ledger.record(failures.front(), std::move(original));
  if (timeline) timeline->failed_itself = true;
}

bool Task::invalidates(const Access& access) const {
  const Variable& variable = *access.variable;
  return access.mode == Mode::create ||
         ((half_written || is_recorded_write) && variable.is_array()) ||
         (variable.taint && variable.taint->is_invalid(access.range));
}

void Task::mark_outputs() {
  for (const Access& access : accesses) {
    if (!access.writes()) continue;
    std::unique_ptr<Taint>& taint = access.variable->taint;
    if (failures.empty()) {
      if (taint && access.range == kWhole) taint.reset();
      continue;
    }
    if (!taint) taint = std::make_unique<Taint>();
    if (invalidates(access)) {
      // So that parts which make up the storage also make up `kWhole`.
      const bool is_last = access.range.end == access.variable->bytes();
      taint->invalidate({access.range.begin, is_last ? kWhole.end : access.range.end},
                        failures.front());
    } else {
      taint->add_missed_write(sequence, access.range, failures);
    }
  }
}

const Program& Task::work() const { return fusion ? fusion->program : *program; }

int64_t Task::count_pieces() const { return has_memory ? work().steps[step]->chunks : 1; }

bool Task::is_next_piece_brief() const {
  if (work().cost <= kBriefPieceCost) return true;
  const auto rest = std::span(work().steps).subspan(step);
  if (pieces > 1) return rest[0]->cost / static_cast<double>(pieces) <= kBriefPieceCost;
  double cost = 0;
  for (size_t i = 0; i < rest.size() && rest[i]->chunks == 1; ++i) cost += rest[i]->cost;
  return cost <= kBriefPieceCost;
}

void Task::prefetch_for_retiring() const {
  prefetch(*this);
  for (const Access& access : accesses) {
    prefetch(*access.variable);
    if (access.claim) prefetch(*access.claim);
    __builtin_prefetch(access.variable->data());  // where the pool links a free block
  }
}

void Task::run_undivided_steps(const Frame& memory) {
  has_memory = true;
  const auto& steps = work().steps;
  for (; step < steps.size() && steps[step]->chunks == 1; ++step)
    steps[step]->run(memory.slots(), 0);
}

std::optional<Fault> Task::run_piece(int64_t piece, int threads) try {
  const auto is_undivided = [](const auto& kernel) { return kernel->chunks == 1; };
  if (pieces > 1) {
    work().steps[step]->run(frame->slots(), piece);
  } else if (!fusion && std::ranges::all_of(program->steps, is_undivided)) {
    run_undivided_steps(Frame(*program, accesses, scalars.data()));
  } else {
    if (!frame) {
      frame = fusion ? fusion->prepare(threads)
                     : std::make_unique<Frame>(*program, accesses, scalars.data());
    }
    run_undivided_steps(*frame);
    if (is_computed()) frame.reset();  // here, so that it is not done under the scheduler's lock
  }
  return {};
} catch (Fault& fault) {
  return std::move(fault);
} catch (const std::bad_alloc&) {
  return out_of_memory(sizeof(Frame));
}

}  // namespace plait
