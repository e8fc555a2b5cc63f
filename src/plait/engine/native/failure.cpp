#include "engine/native/failure.h"

#include <utility>

namespace plait {
namespace {

Sequence age(const Ledger::Entry& entry) { return entry.failure->sequence; }

}  // namespace

// The list is capped so that a loop that keeps failing stays bounded; the ledger counts the rest.
void insert_by_age(std::vector<FailurePtr>& failures, const FailurePtr& failure) {
  if (std::ranges::find(failures, failure) != failures.end()) return;
  const auto after = std::ranges::upper_bound(failures, failure->sequence, {}, &Failure::sequence);
  failures.insert(after, failure);
  if (failures.size() > Ledger::kListed) failures.pop_back();
}

Fault out_of_memory(int64_t bytes) {
  return {"AllocationError", "cannot allocate " + std::to_string(bytes) + " bytes"};
}

void Taint::collect(Sequence task, Range range, std::vector<FailurePtr>& found) const {
  for (const FailedRange& failed : invalid_) {
    if (failed.range.meets(range)) insert_by_age(found, failed.failure);
  }
  for (const FailedRange& failed : missed_) {
    if (failed.range.meets(range) && failed.failure->was_unraised_at(task))
      insert_by_age(found, failed.failure);
  }
}

bool Taint::is_invalid(Range range) const {
  for (int64_t byte = range.begin; byte < range.end;) {
    const auto holds_it = [&](const FailedRange& failed) {
      return failed.range.meets({byte, byte + 1});
    };
    const auto failed = std::ranges::find_if(invalid_, holds_it);
    if (failed == invalid_.end()) return false;
    byte = failed->range.end;
  }
  return true;
}

// Older ranges are cut at the exact byte, because whether they have been merged depends on timing.
void Taint::invalidate(Range range, const FailurePtr& failure) {
  for (auto* ranges : {&invalid_, &missed_}) {
    for (const auto& [older, old] : std::exchange(*ranges, {})) {
      const Range before{old.begin, std::min(old.end, range.begin)};
      const Range after{std::max(old.begin, range.end), old.end};
      for (const Range rest : {before, after}) {
        if (rest.begin < rest.end) add(*ranges, {older, rest});
      }
    }
  }
  add(invalid_, {failure, range});
}

// A range that reaches beyond `range` may still matter to an earlier task that has not started.
void Taint::add_missed_write(Sequence task, Range range, const std::vector<FailurePtr>& failures) {
  std::erase_if(missed_, [&](const FailedRange& failed) {
    return range.covers(failed.range) && !failed.failure->was_unraised_at(task);
  });
  for (const FailurePtr& failure : failures) {
    if (failure->was_unraised_at(task)) add(missed_, {failure, range});
  }
}

// So that a loop that keeps failing stays bounded, a full list only widens its last range.
void Taint::add(std::vector<FailedRange>& ranges, FailedRange failed) {
  const auto touching = std::ranges::find_if(ranges, [&](const FailedRange& old) {
    return old.failure == failed.failure && old.range.begin <= failed.range.end &&
           failed.range.begin <= old.range.end;
  });
  if (touching != ranges.end()) {
    touching->range = touching->range.with(failed.range);
  } else if (ranges.size() < Ledger::kListed) {
    ranges.push_back(std::move(failed));
  } else {
    ranges.back() = {std::move(failed.failure), ranges.back().range.with(failed.range)};
  }
}

void Ledger::record(FailurePtr failure, Kept original) {
  if (failure->sequence < first_owned_) return;
  const auto after = std::ranges::upper_bound(entries_, failure->sequence, {}, age);
  entries_.insert(after, {std::move(failure), std::move(original)});
  if (entries_.size() > kListed) {
    entries_.back().failure->overflow = overflow_;
    ++overflow_->count;
    entries_.pop_back();
  }
}

Kept Ledger::mark_raised(const FailurePtr& failure, Sequence now) {
  if (!failure->was_unraised_at(now)) return {};
  failure->raised_at = now;
  if (failure->overflow) --failure->overflow->count;

  const auto entry = std::ranges::find(entries_, failure, &Entry::failure);
  if (entry == entries_.end()) return {};
  Kept original = std::move(entry->original);
  entries_.erase(entry);
  return original;
}

Ledger::Report Ledger::mark_all_raised(Sequence horizon, Sequence now) {
  Report report;
  const auto end = std::ranges::lower_bound(entries_, horizon, {}, age);
  std::move(entries_.begin(), end, std::back_inserter(report.entries));
  entries_.erase(entries_.begin(), end);
  for (Entry& entry : report.entries) entry.failure->raised_at = now;

  if (entries_.empty() && overflow_->count > 0) {
    report.unlisted = overflow_->count;
    std::exchange(overflow_, std::make_shared<Overflow>())->raised_at = now;
  }
  return report;
}

void Ledger::forget_inherited(Sequence now) {
  *this = {};
  first_owned_ = now;
}

}  // namespace plait
