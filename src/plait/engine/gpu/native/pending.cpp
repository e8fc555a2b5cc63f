#include "engine/gpu/native/pending.h"

#include "engine/gpu/native/device.h"
#include "engine/native/python.h"

namespace plait::gpu {

Pending::Pending(const Block& block, Range range, bool readers_too) : device_(block.device) {
  if (device_.is_inherited()) call(lent("refuse_inherited_gpu"), device_.name.c_str());
  const std::lock_guard held(blocks_mutex);
  block.uses.find_conflicts(range, readers_too, positions_);
  unchecked_ = block.unchecked;
  if (readers_too) closures_ = block.closures;
}

bool Pending::is_done() const {
  const auto is_finished = [](const OutcomePtr& task) { return !task || task->finished.is_set(); };
  // After a fault, one of the tasks must first have been given the device's failure.
  const auto is_over = [&](Position use) {
    return use.is_passed() && (!device_.is_broken() || use.is_settled());
  };
  return std::ranges::all_of(positions_, is_over) && is_finished(unchecked_) &&
         std::ranges::all_of(closures_, is_finished);
}

Async Pending::done() const {
  co_await all_passed(positions_);
  if (unchecked_) co_await unchecked_->finished.wait();
  for (const OutcomePtr& closure : closures_) co_await closure->finished.wait();
}

std::vector<FailurePtr> Pending::failures() const {
  std::vector<FailurePtr> found;
  if (unchecked_ && unchecked_->failure) insert_by_age(found, unchecked_->failure);
  if (device_.is_broken()) insert_by_age(found, device_.failure(nullptr));
  return found;
}

}  // namespace plait::gpu
