#include "engine/gpu/native/pass.h"

#include "engine/gpu/native/operator_run.h"

namespace plait::gpu {
namespace {

// The new arrays that will be unchecked (device_task.h), each with the check that it depends on.
using Unchecked = std::map<const Variable*, OutcomePtr>;

// Returns nothing if a task must be skipped, must wait for a check, or depends on more than one.
std::optional<Unchecked> find_unchecked(std::span<Task* const> tasks) {
  Unchecked found;
  const std::lock_guard held(blocks_mutex);
  for (const Task* task : tasks) {
    OutcomePtr inherited;
    for (const Access& access : task->accesses) {
      const Block* block = access.variable->block;
      if (block && block->has_failed_check) return {};
      OutcomePtr check = block ? block->unchecked : nullptr;
      if (found.contains(access.variable)) check = found[access.variable];
      if (!check || check->is_known_good()) continue;
      if (!task->gpu_run->program.is_speculative || check->finished.is_set()) return {};
      if (!access.needs_old_data() || (inherited && inherited != check)) return {};
      inherited = check;
    }
    for (const Access& access : task->accesses) {
      if (inherited && access.writes()) found[access.variable] = inherited;
    }
  }
  return found;
}

void mark(const Unchecked& unchecked) {
  const std::lock_guard held(blocks_mutex);
  for (const auto& [variable, check] : unchecked) {
    if (Block* block = variable->block) block->unchecked = check;
  }
}

// The pass's kernel, and what its reduction does after that. Null if the kernel is not ready.
std::shared_ptr<const StagedProgram> whole_program(const Pass& pass) {
  const auto kernel = Pass::find_program(pass);
  if (!kernel || !pass.reducing) return kernel;
  auto whole = std::make_shared<StagedProgram>(pass.reducing->gpu_run->program);
  whole->slots = pass.slots;
  whole->stages.front() = kernel->stages.front();
  return whole;
}

}  // namespace

Pass::Pass(const Fusion& fusion)
    : fusion(fusion), reducing(fusion.reduction ? fusion.tasks.back() : nullptr) {
  if (reducing) {
    slots = reducing->program->slots;
    scalars = reducing->scalars;
    bytes_allocated = scratch_bytes = reducing->gpu_run->program.locations[0].scratch_bytes;
  }
  const auto is_register = [&](const Variable* variable) {
    return std::ranges::any_of(fusion.values, [&](const Fusion::Value& value) {
      return value.is_register && value.access && value.access->variable == variable;
    });
  };
  auto value = fusion.values.begin();
  for (const Task* task : fusion.tasks) {
    SmallVector<size_t, 8> slot_of(task->program->slots);
    for (const Access& access : task->accesses) {
      if (is_register(access.variable)) continue;
      const size_t slot = slot_of[access.slot] = task == reducing ? access.slot : slots++;
      accesses.push_back(
          make_access(access.variable, access.offset, access.range, slot, access.mode));
      if (access.mode == Mode::create) bytes_allocated += capped(access.variable->bytes());
    }
    const int64_t first_scalar = static_cast<int64_t>(scalars.size() * sizeof(uint64_t));
    for (const uint64_t scalar : task->scalars) scalars.push_back(scalar);

    for (; value != fusion.values.end() && value->task == task; ++value) {
      const Elements& elements = *value->elements;
      places.push_back(value->is_register ? Place{kScratchSlot, 0}
                       : value->access    ? Place{slot_of[elements.slot], elements.offset}
                                          : Place{kScalarSlot, first_scalar + elements.offset});
    }
  }
}

// For the leader. It sets `is_writing_` if it launches the pass, and else disbands it.
Async OperatorRun::launch_pass() {
  const Pass pass(*task_.fusion);
  const std::optional<Unchecked> unchecked = find_unchecked(pass.fusion.tasks);
  if (const auto fused = unchecked ? whole_program(pass) : nullptr) {
    Task whole(Lane::gpu, fused, pass.accesses);
    whole.scalars = pass.scalars;
    whole.timeline = task_.timeline;
    OperatorRun run(whole);
    try {
      if (run.take_memory_of(pass.fusion.tasks)) {
        run.find_addresses();
        for (const auto& stage : fused->stages) {
          co_await stage->execute(run);
          is_writing_ = true;
        }
      }
    } catch (const Fault& fault) {
      if (!is_writing_) {  // the tasks no longer have the memory to run by themselves
        const std::lock_guard held(memory_mutex);
        for (Task* task : pass.fusion.tasks) task->gpu_run->request_.fault = fault;
      } else if (!run.stream(0).device.has_failed()) {  // only the reduction is left unfinished
        scheduler.fail(*pass.reducing, fault, /*half_written=*/false);
      }
    }
    run.release_scratch();
    if (is_writing_) device_task.take_over(run.device_task);
  }
  if (!is_writing_) co_return scheduler.disband(task_);

  mark(*unchecked);
  for (Task* task : pass.fusion.tasks) {  // a later task may have had their requests served
    if (Block* scratch = task->gpu_run->scratch_[0].exchange(nullptr)) release(*scratch);
  }
  scheduler.add_weight(task_, weight_of(pass.bytes_allocated) - weight_of(program.bytes_allocated));
  device_task.mark_launched(/*has_checks=*/false);
}

// Chooses the stream, and allocates in place of `tasks`. Returns false if it cannot stand for them.
bool OperatorRun::take_memory_of(std::span<Task* const> tasks) {
  Device& device = *program.locations[0].device;
  if (device.has_failed()) return false;
  streams_.push_back(&device_task.choose_stream(device, StreamKind::compute));
  std::vector<AllocationRequest*> requests;
  for (Task* task : tasks) {
    if (task->gpu_run->needs_memory_) requests.push_back(&task->gpu_run->request_);
  }
  if (!allocation_queue.try_substitute(request_, requests, stream(0))) return false;
  if (Block* scratch = scratch_[0]) device_task.scratch.push_back(scratch);
  return true;
}

}  // namespace plait::gpu
