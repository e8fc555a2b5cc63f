#include "engine/gpu/native/run.h"

#include <cstring>

#include "engine/native/jobs.h"
#include "engine/native/lanes.h"
#include "engine/native/recycler.h"

namespace plait::gpu {

// A detached coroutine whose frame is recycled. Only `execute` is one, so all have the same size.
struct Run::Life {
  struct promise_type : Detached::promise_type {
    static constinit inline Recycler frames;
    static void* operator new(size_t bytes) { return frames.allocate(bytes); }
    static void operator delete(void* memory) { frames.release(memory); }

    Life get_return_object() { return {}; }
  };
};

void prepare_run(Task& task) { Run::execute(task); }

// Now and then the caller also retires finished tasks. It has them in its cache, and takes the
// scheduler's lock anyway, so that costs it less than to have the watchers do it beside it.
void launch_on_caller(Task& task) {
  constexpr unsigned kLaunchesBetweenPolls = 64;
  static unsigned launches = 0;
  const bool polls = ++launches % kLaunchesBetweenPolls == 0;
  Device& device = *task.gpu_run->program.sites.back().device;
  const WithoutGil unlocked;  // a launch blocks when the driver's queue is full
  task.suspended.resume();
  if (polls) device.poll();
}

// The whole life of a GPU operator.
Run::Life Run::execute(Task& task) {
  {
    Run run(task);
    co_await suspend([&task](std::coroutine_handle<> self) { task.suspended = self; });

    std::optional<Fault> fault;
    try {
      co_await run.launch();
    } catch (Fault& thrown) {
      fault = std::move(thrown);
    }
    run.release_scratch();

    if (fault) run.work.position().hurry();
    co_await run.work.position().passed();
    for (const OutcomePtr& input : run.work.unchecked_inputs()) co_await input->finished.wait();
    try {
      if (!fault) run.read_checks();
    } catch (Fault& thrown) {
      fault = std::move(thrown);
    }
    if (!run.is_skipped_) run.work.conclude(std::move(fault), run.is_writing_);
    run.work.publish(task.failures.empty() ? nullptr : task.failures.front());
  }
  if (Timeline* timeline = task.timeline.get()) {
    scheduler.with_ledger([&](Ledger&, Sequence) { timeline->finished = instant_now(); });
  }
  scheduler.finish(task);
}

Run::Run(Task& task)
    : program(static_cast<const StagedProgram&>(*task.program)), work(task), task_(task) {
  task.gpu_run = this;
  for (size_t i = 0; i < program.sites.size(); ++i) {
    const StagedProgram::Site& site = program.sites[i];
    if (site.scratch_bytes)
      request_.needs.push_back({site.device, site.scratch_bytes, &scratch_[i]});
  }
  // Besides a new array, one whose creation failed has no memory.
  for (const Access& access : task.accesses) {
    Variable& variable = *access.variable;
    if (access.needs_old_data() || !variable.is_on_gpu() || variable.block) continue;
    request_.needs.push_back({program.sites.back().device, variable.bytes(), &variable.block});
  }
  if ((is_in_line_ = request_.needs.size() > 0)) memory_line.join(request_);
}

Run::~Run() {
  if (!host_scratch_) return;
  host_pool.release(host_scratch_, program.scratch_bytes);
  host_pool.trim();
}

Async Run::launch() {
  for (const auto& site : program.sites)
    streams_.push_back(&work.choose_stream(*site.device, site.stream));
  // A task that is skipped anyway must carry the same failures whenever their checks come in.
  if (!program.is_speculative || work.is_doomed()) {
    for (const OutcomePtr& check : work.checks_to_await()) co_await check->finished.wait();
    is_skipped_ = work.inherit_failures();
  }

  if (is_in_line_)
    co_await memory_line.turn(request_, is_skipped_ ? nullptr : streams_[streams_.size() - 1]);
  for (Block* block : scratch_) {
    if (block) work.scratch.push_back(block);
  }
  if (is_skipped_) co_return;
  if (request_.fault) throw *request_.fault;
  const bool writes_host = find_addresses();
  if (!program.checks.empty()) {
    co_await program.sites.back().device->reports.take(reports_);
    std::memset(reports_.get(), 0, Device::kReportBytes);
  }

  for (const auto& stage : program.stages) {
    is_last_stage_ = stage == program.stages.back();
    co_await stage->perform(*this);
  }
  // The order of the streams says nothing about the host's memory, so that must wait for the end.
  if (writes_host) co_return;
  release_scratch();
  work.launched(/*has_checks=*/program.is_speculative && reports_);
}

// Allocates on the host what is needed there. Returns whether an output is.
bool Run::find_addresses() {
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

Address Run::address(int site, int slot, int64_t offset) const {
  switch (slot) {
    case kReportSlot: return reinterpret_cast<Address>(reports_.get()) + offset;
    case kCounterSlot: return stream(site).counters + offset;
    case kScratchSlot:
      if (site == kOnHost) return reinterpret_cast<Address>(host_scratch_) + offset;
      return scratch_[site] ? scratch_[site].load()->address + offset : 0;
    default: return slots_[slot] + offset;
  }
}

void Run::release_scratch() {
  for (Block* block : work.scratch) release(*block);
  work.scratch.resize(0);
}

Async Run::synchronize() {
  work.position().hurry();
  co_await work.position().passed();
  check_devices();
  read_checks();
}

// `Work::conclude` puts the device's own failure in the place of this one.
void Run::check_devices() const {
  for (const auto& site : program.sites) {
    if (site.device->is_broken()) throw Fault{"DeviceError", site.device->name + " has failed"};
  }
}

void Run::read_checks() const {
  if (!reports_) return;
  for (const auto& check : program.checks) check->read(reports_.get());
}

Async Run::in_python(std::function<void()> function) {
  python_call_ = std::move(function);
  co_await suspend([this](std::coroutine_handle<> self) {
    task_.suspended = self;
    scheduler.give_back(task_, Lane::reference);
  });
  if (python_fault_) throw *std::exchange(python_fault_, {});
}

void Run::call_python() {
  const uint64_t forks_before = fork_count;  // a child has dealt with the task already
  try {
    const InsideTask inside(this);
    const Busy busy(*this);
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

Run::Busy::~Busy() {
  if (!timeline_) return;
  scheduler.with_ledger([&](Ledger&, Sequence) { timeline_->add_piece(start_, instant_now()); });
}

}  // namespace plait::gpu
