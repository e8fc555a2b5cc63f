#include "engine/gpu/native/device_task.h"

namespace plait::gpu {
namespace {

void add_if_new(std::vector<OutcomePtr>& outcomes, const OutcomePtr& outcome) {
  if (!outcome || outcome->is_known_good()) return;
  if (outcomes.empty() || outcomes.back() != outcome) outcomes.push_back(outcome);
}

}  // namespace

// Calls `action(block, range, writes)`.
template <class Action>
void DeviceTask::for_each_use(Action action) const {
  for (const Access& access : task_.accesses) {
    if (Block* block = access.variable->block) action(*block, access.range, access.writes());
  }
  for (Block* block : scratch) action(*block, kWhole, true);
}

Stream& DeviceTask::choose_stream(Device& device, StreamKind kind) {
  devices_.push_back(&device);
  const std::lock_guard held(blocks_mutex);
  for (const Access& access : task_.accesses) {
    const Block* block = access.variable->block;
    if (!block || &block->device != &device) continue;
    if (access.needs_old_data()) {
      add_if_new(unchecked_inputs_, block->unchecked);
      has_failed_input_ |= block->has_failed_check;
    }
    if (block->external_owner) external_owners_.push_back(block->external_owner);
  }
  return device.choose_stream(kind, task_.accesses);
}

bool DeviceTask::must_skip() const {
  const auto has_failed = [](const OutcomePtr& input) {
    return input->finished.is_set() && input->failure;
  };
  return !task_.failures.empty() || has_failed_input_ ||
         std::ranges::any_of(devices_, &Device::has_failed) ||
         std::ranges::any_of(unchecked_inputs_, has_failed);
}

// How a write fails depends on whether its array was valid, so the outputs' checks count too.
std::vector<OutcomePtr> DeviceTask::checks_to_await() const {
  std::vector<OutcomePtr> checks = unchecked_inputs_;
  {
    const std::lock_guard held(blocks_mutex);
    for_each_use([&](Block& block, Range, bool writes) {
      if (writes) add_if_new(checks, block.unchecked);
    });
  }
  for (const OutcomePtr& check : checks) check->position.expedite();
  return checks;
}

bool DeviceTask::inherit_failures() {
  for (const Access& access : task_.accesses) {
    Block* block = access.variable->block;
    if (!block || !access.writes()) continue;
    // Hold the lock throughout, so that a task on other rows sees either the check or its failure.
    const std::lock_guard held(blocks_mutex);
    const OutcomePtr check = std::move(block->unchecked);
    const bool has_failed = check && check->failure;
    block->has_failed_check = access.range != kWhole && (block->has_failed_check || has_failed);
    if (!has_failed) continue;
    scheduler.with_ledger([&](Ledger&, Sequence) {
      std::unique_ptr<Taint>& taint = access.variable->taint;
      if (!taint) taint = std::make_unique<Taint>();
      taint->invalidate(kWhole, check->failure);
    });
  }
  if (!must_skip()) return false;
  record_failure({}, /*half_written=*/false);
  return true;
}

void DeviceTask::wait_for_conflicts(Stream& stream) {
  StreamPositions conflicts;
  {
    const std::lock_guard held(blocks_mutex);
    for_each_use([&](Block& block, Range range, bool writes) {
      block.uses.find_conflicts(range, writes, conflicts);
    });
  }
  for (const StreamPosition conflict : conflicts) stream.wait_for(conflict);  // B1
  if (Timeline* timeline = task_.timeline.get()) {
    scheduler.with_ledger(
        [&](Ledger&, Sequence) { timeline->launches.push_back({stream.name, instant_now()}); });
  }
}

void DeviceTask::record_uses(Stream& stream) {
  position_ = stream.advance();
  const std::lock_guard held(blocks_mutex);
  for_each_use([&](Block& block, Range range, bool writes) {
    block.uses.add(range, writes, position_);
    if (block.external_owner) block.device.external_uses.add(kWhole, /*writes=*/false, position_);
  });
}

void DeviceTask::take_over(DeviceTask& other) {
  devices_ = other.devices_;
  external_owners_ = std::move(other.external_owners_);
  position_ = other.position_;
}

OutcomePtr DeviceTask::own_outcome() {
  if (!outcome_) outcome_ = std::make_shared<Outcome>(position_);
  return outcome_;
}

void DeviceTask::mark_launched(bool has_checks) {
  if (has_checks || !unchecked_inputs_.empty()) {
    const bool inherits_one = !has_checks && unchecked_inputs_.size() == 1;
    const OutcomePtr check = inherits_one ? unchecked_inputs_.front() : own_outcome();
    const std::lock_guard held(blocks_mutex);
    for (const Access& access : task_.accesses) {
      if (access.mode == Mode::create) access.variable->block.load()->unchecked = check;
    }
  }
  release_variables();
}

void DeviceTask::mark_closure_launched() {
  {
    const std::lock_guard held(blocks_mutex);
    for_each_use([&](Block& block, Range, bool) {
      std::erase_if(block.closures,
                    [](const OutcomePtr& other) { return other->finished.is_set(); });
      block.closures.push_back(own_outcome());
    });
  }
  release_variables();
}

void DeviceTask::release_variables() {
  if (Timeline* timeline = task_.timeline.get()) {
    scheduler.with_ledger([&](Ledger&, Sequence) {
      timeline->end_run();
      timeline->launched = instant_now();
    });
  }
  scheduler.launched(task_);
}

void DeviceTask::record_failure(std::optional<Fault> fault, bool half_written) {
  std::vector<FailurePtr> inherited;
  for (const OutcomePtr& input : unchecked_inputs_) {
    if (input->failure) inherited.push_back(input->failure);
  }
  for (Device* device : devices_) {
    if (device->has_failed()) inherited.push_back(device->failure(&task_, half_written));
  }
  if (!inherited.empty() || !task_.failures.empty() || has_failed_input_) {
    task_.half_written |= half_written;
    scheduler.skip(task_, inherited);
  } else if (fault) {
    scheduler.fail(task_, std::move(*fault), half_written);
  }
}

void DeviceTask::publish_outcome(FailurePtr failure) {
  external_owners_.clear();
  if (!outcome_) return;
  outcome_->failure = std::move(failure);
  std::exchange(outcome_, {})->finished.set();
}

}  // namespace plait::gpu
