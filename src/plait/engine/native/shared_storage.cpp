#include "engine/native/shared_storage.h"

#include <map>
#include <unordered_map>

#include "engine/native/scheduler.h"

namespace plait {
namespace {

// Whoever takes the lock has the GIL or the scheduler's lock, so a fork never finds it held.
struct Listing {
  std::mutex mutex;
  std::map<uintptr_t, Variable*> by_end;  // no two overlap
  std::unordered_map<const Variable*, uintptr_t> ends;
};
Listing& listing = *new Listing;

}  // namespace

void add_shared(const SharedStorage& storage) {
  Variable& variable = *storage.variable;
  if (variable.bytes() == 0) return;
  if (!variable.owner.get()) variable.owner = Kept(Py_None);  // so that we hear of its end
  const uintptr_t end = storage.start + variable.bytes();
  const std::lock_guard held(listing.mutex);
  if (listing.by_end.emplace(end, &variable).second) listing.ends.emplace(&variable, end);
}

std::vector<SharedStorage> find_shared(uintptr_t start, uintptr_t end) {
  std::vector<SharedStorage> found;
  if (start == end) return found;
  // With the GIL and the scheduler's lock, no variable is being destroyed, and an orphan is safe to
  // take back from its last task.
  scheduler.with_ledger([&](Ledger&, Sequence) {
    const std::lock_guard held(listing.mutex);
    for (auto next = listing.by_end.upper_bound(start); next != listing.by_end.end(); ++next) {
      Variable* variable = next->second;
      const uintptr_t first = next->first - variable->bytes();
      if (first >= end) break;
      found.push_back({variable, first});
      variable->orphaned = false;
      ++variable->handles;
    }
  });
  return found;
}

void forget_shared(Variable& variable) {
  const std::lock_guard held(listing.mutex);
  if (const auto entry = listing.ends.extract(&variable)) listing.by_end.erase(entry.mapped());
}

}  // namespace plait
