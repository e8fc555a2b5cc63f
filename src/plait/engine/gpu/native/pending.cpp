#include "engine/gpu/native/pending.h"

#include "engine/gpu/native/device.h"
#include "engine/native/callbacks.h"
#include "engine/native/python.h"

namespace plait::gpu {

PendingUses::PendingUses(const Block& block, Range range, bool readers_too)
    : device_(block.device) {
  if (device_.is_inherited()) call(python.refuse_inherited_gpu, device_.name.c_str());
  const std::lock_guard held(blocks_mutex);
  block.uses.find_conflicts(range, readers_too, positions_);
  unchecked_ = block.unchecked;
  if (readers_too) closures_ = block.closures;
}

bool PendingUses::is_done() const {
  const auto is_finished = [](const OutcomePtr& task) { return !task || task->finished.is_set(); };
  // After a device fault, also wait until one of the tasks has been given the device's failure.
  const auto is_over = [&](StreamPosition use) {
    return use.is_reached() && (!device_.has_failed() || use.is_processed());
  };
  return std::ranges::all_of(positions_, is_over) && is_finished(unchecked_) &&
         std::ranges::all_of(closures_, is_finished);
}

Async PendingUses::done() const {
  co_await all_reached(positions_);
  if (unchecked_) co_await unchecked_->finished.wait();
  for (const OutcomePtr& closure : closures_) co_await closure->finished.wait();
}

std::vector<FailurePtr> PendingUses::failures() const {
  std::vector<FailurePtr> found;
  if (unchecked_ && unchecked_->failure) insert_by_age(found, unchecked_->failure);
  if (device_.has_failed()) insert_by_age(found, device_.failure(nullptr));
  return found;
}

}  // namespace plait::gpu
