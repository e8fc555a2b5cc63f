#include "engine/native/failure.h"

namespace plait {
namespace {

// The list is capped so that a loop that keeps failing stays bounded; the ledger counts the rest.
void insert_by_age(std::vector<FailurePtr>& failures, const FailurePtr& failure) {
  if (std::ranges::find(failures, failure) != failures.end()) return;
  const auto after = std::ranges::upper_bound(failures, failure->sequence, {}, &Failure::sequence);
  failures.insert(after, failure);
  if (failures.size() > Ledger::kListed) failures.pop_back();
}

Sequence age(const Ledger::Entry& entry) { return entry.failure->sequence; }

}  // namespace

Fault out_of_memory(int64_t bytes) {
  return {"AllocationError", "cannot allocate " + std::to_string(bytes) + " bytes"};
}

void Taint::collect(Sequence task, std::vector<FailurePtr>& found) const {
  if (ruin) insert_by_age(found, ruin);
  for (const FailurePtr& failure : missed) {
    if (failure->is_news_to(task)) insert_by_age(found, failure);
  }
}

void Taint::miss_write(Sequence task, const std::vector<FailurePtr>& failures) {
  std::erase_if(missed, [&](const FailurePtr& failure) { return !failure->is_news_to(task); });
  for (const FailurePtr& failure : failures) {
    if (failure->is_news_to(task)) insert_by_age(missed, failure);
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

Kept Ledger::claim(const FailurePtr& failure, Sequence now) {
  if (!failure->is_news_to(now)) return {};
  failure->raised_at = now;
  if (failure->overflow) --failure->overflow->count;

  const auto entry = std::ranges::find(entries_, failure, &Entry::failure);
  if (entry == entries_.end()) return {};
  Kept original = std::move(entry->original);
  entries_.erase(entry);
  return original;
}

Ledger::Report Ledger::claim_all(Sequence horizon, Sequence now) {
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

void Ledger::disown(Sequence now) {
  *this = {};
  first_owned_ = now;
}

}  // namespace plait
