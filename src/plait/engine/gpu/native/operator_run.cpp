#include "engine/gpu/native/operator_run.h"

#include <cstring>

#include "engine/native/jobs.h"
#include "engine/native/lanes.h"
#include "engine/native/recycler.h"

namespace plait::gpu {

// A detached coroutine whose frame is recycled. Only `execute` has this type, so all the frames
// have the same size.
struct OperatorRun::Coroutine {
  struct promise_type : Detached::promise_type {
    static constinit inline Recycler frames;
    static void* operator new(size_t bytes) { return frames.allocate(bytes); }
    static void operator delete(void* memory) { frames.release(memory); }

    Coroutine get_return_object() { return {}; }
  };
};

void prepare_run(Task& task) { OperatorRun::execute(task); }

// Every so often the caller also retires finished tasks. They are in its cache and it takes the
// scheduler's lock anyway, so this costs it less than contending with the watcher threads.
void launch_on_caller(Task& task) {
  constexpr unsigned kLaunchesBetweenPolls = 64;
  static unsigned launches = 0;
  const bool polls = ++launches % kLaunchesBetweenPolls == 0;
  Device& device = *task.gpu_run->program.locations.back().device;
  const WithoutGil unlocked;  // a launch blocks when the driver's queue is full
  task.suspended.resume();
  if (polls) device.poll();
}

void launch_held(const Task* next) {
  static bool may_be_held = false;  // it saves other calls the scheduler's lock
  if (!std::exchange(may_be_held, next && next->may_fuse)) return;
  for (Task* task : scheduler.release_to_caller(next)) launch_on_caller(*task);
}

// The whole life of a GPU operator.
OperatorRun::Coroutine OperatorRun::execute(Task& task) {
  {
    OperatorRun run(task);
    if (run.needs_memory_) allocation_queue.push(run.request_);
    co_await suspend([&task](std::coroutine_handle<> self) { task.suspended = self; });

    std::optional<Fault> fault;
    try {
      co_await run.launch();
    } catch (Fault& thrown) {
      fault = std::move(thrown);
    }
    run.release_scratch();

    if (fault) run.device_task.position().expedite();
    co_await run.device_task.position().reached();
    for (const OutcomePtr& input : run.device_task.unchecked_inputs())
      co_await input->finished.wait();
    try {
      if (!fault) run.read_checks();
    } catch (Fault& thrown) {
      fault = std::move(thrown);
    }
    if (!run.is_skipped_) run.device_task.record_failure(std::move(fault), run.is_writing_);
    run.device_task.publish_outcome(task.failures.empty() ? nullptr : task.failures.front());
  }
  if (Timeline* timeline = task.timeline.get()) {
    scheduler.with_ledger([&](Ledger&, Sequence) { timeline->finished = instant_now(); });
  }
  scheduler.finish(task);
}

OperatorRun::OperatorRun(Task& task)
    : program(static_cast<const StagedProgram&>(*task.program)), device_task(task), task_(task) {
  task.gpu_run = this;
  for (size_t i = 0; i < program.locations.size(); ++i) {
    const StagedProgram::Location& location = program.locations[i];
    if (location.scratch_bytes)
      request_.buffers.push_back({location.device, location.scratch_bytes, &scratch_[i]});
  }
  // New arrays need memory, and so do arrays whose creation failed.
  for (const Access& access : task.accesses) {
    Variable& variable = *access.variable;
    if (access.needs_old_data() || !variable.is_on_gpu() || variable.block) continue;
    request_.buffers.push_back(
        {program.locations.back().device, variable.bytes(), &variable.block});
  }
  needs_memory_ = request_.buffers.size() > 0;
}

OperatorRun::~OperatorRun() {
  if (!host_scratch_) return;
  host_pool.release(host_scratch_, program.scratch_bytes);
  host_pool.trim();
}

Async OperatorRun::launch() {
  if (task_.fusion) {
    co_await launch_pass();
    if (is_writing_) co_return;
  }
  for (const auto& location : program.locations)
    streams_.push_back(&device_task.choose_stream(*location.device, location.stream));
  // A task that will be skipped also waits for the checks, so that the failures that it inherits do
  // not depend on timing.
  if (!program.is_speculative || device_task.must_skip()) {
    for (const OutcomePtr& check : device_task.checks_to_await()) co_await check->finished.wait();
    is_skipped_ = device_task.inherit_failures();
  }

  if (needs_memory_)
    co_await allocation_queue.wait_for_memory(
        request_, is_skipped_ ? nullptr : streams_[streams_.size() - 1]);
  for (Block* block : scratch_) {
    if (block) device_task.scratch.push_back(block);
  }
  if (is_skipped_) co_return;
  if (request_.fault) throw *request_.fault;
  const bool writes_host = find_addresses();
  if (!program.checks.empty()) {
    co_await program.locations.back().device->reports.acquire(reports_);
    std::memset(reports_.get(), 0, Device::kReportBytes);
  }

  for (const auto& stage : program.stages) {
    is_last_stage_ = stage == program.stages.back();
    co_await stage->execute(*this);
  }
  // Streams do not order host accesses, so a task that writes host memory keeps its variables until
  // it has finished.
  if (writes_host) co_return;
  release_scratch();
  device_task.mark_launched(/*has_checks=*/program.is_speculative && reports_);
}

// Also allocates the host's arrays and scratch. Returns whether an output is on the host.
bool OperatorRun::find_addresses() {
  bool writes_host = false;
  slots_.resize(program.slots);
  for (const Access& access : task_.accesses) {
    Variable& variable = *access.variable;
    variable.allocate();
    writes_host |= access.writes() && !variable.is_on_gpu();
    const Address start = variable.is_on_gpu() ? variable.block.load()->address
                                               : reinterpret_cast<Address>(variable.data());
    slots_[access.slot] = start + access.offset;
  }
  slots_[kScalarSlot] = reinterpret_cast<Address>(task_.scalars.data());
  if (program.scratch_bytes && !(host_scratch_ = host_pool.allocate(program.scratch_bytes))) {
    throw out_of_memory(program.scratch_bytes);
  }
  return writes_host;
}

Address OperatorRun::address(int location, int slot, int64_t offset) const {
  switch (slot) {
    case kReportSlot: return reinterpret_cast<Address>(reports_.get()) + offset;
    case kCounterSlot: return stream(location).counters + offset;
    case kScratchSlot:
      if (location == kOnHost) return reinterpret_cast<Address>(host_scratch_) + offset;
      return scratch_[location] ? scratch_[location].load()->address + offset : 0;
    default: return slots_[slot] + offset;
  }
}

void OperatorRun::release_scratch() {
  for (Block* block : device_task.scratch) release(*block);
  device_task.scratch.resize(0);
}

Async OperatorRun::synchronize() {
  device_task.position().expedite();
  co_await device_task.position().reached();
  check_devices();
  read_checks();
}

// `DeviceTask::record_failure` replaces this Fault with the device's own failure.
void OperatorRun::check_devices() const {
  for (const auto& location : program.locations) {
    if (location.device->has_failed())
      throw Fault{"DeviceError", location.device->name + " has failed"};
  }
}

void OperatorRun::read_checks() const {
  if (!reports_) return;
  for (const auto& check : program.checks) check->read(reports_.get());
}

Async OperatorRun::in_python(std::function<void()> function) {
  python_call_ = std::move(function);
  co_await suspend([this](std::coroutine_handle<> self) {
    task_.suspended = self;
    scheduler.give_back(task_, Lane::reference);
  });
  if (python_fault_) throw *std::exchange(python_fault_, {});
}

void OperatorRun::call_python() {
  const uint64_t forks_before = fork_count;  // a forked child has already cleaned up the task
  try {
    const InsideTask inside(this);
    const TraceSpan span(*this);
    python_call_();
  } catch (const nb::python_error& error) {
    if (fork_count != forks_before) throw;
    if (!(python_fault_ = fault_from(error))) {
      scheduler.give_back(task_, Lane::reference);
      ensure_thread(Lane::reference);
      throw;
    }
  }
  if (fork_count == forks_before) scheduler.give_back(task_, Lane::gpu);
}

OperatorRun::TraceSpan::~TraceSpan() {
  if (!timeline_) return;
  scheduler.with_ledger([&](Ledger&, Sequence) { timeline_->add_piece(start_, instant_now()); });
}

}  // namespace plait::gpu
