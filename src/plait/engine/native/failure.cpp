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
  for (const Mark& mark : ruins_) {
    if (mark.range.meets(range)) insert_by_age(found, mark.failure);
  }
  for (const Mark& mark : missed_) {
    if (mark.range.meets(range) && mark.failure->is_news_to(task))
      insert_by_age(found, mark.failure);
  }
}

bool Taint::is_ruined(Range range) const {
  for (int64_t byte = range.begin; byte < range.end;) {
    const auto holds_it = [&](const Mark& mark) { return mark.range.meets({byte, byte + 1}); };
    const auto mark = std::ranges::find_if(ruins_, holds_it);
    if (mark == ruins_.end()) return false;
    byte = mark->range.end;
  }
  return true;
}

// Older marks are cut to the byte. Whether they have been merged yet is a matter of timing.
void Taint::ruin(Range range, const FailurePtr& failure) {
  for (auto* marks : {&ruins_, &missed_}) {
    for (const auto& [older, old] : std::exchange(*marks, {})) {
      const Range before{old.begin, std::min(old.end, range.begin)};
      const Range after{std::max(old.begin, range.end), old.end};
      for (const Range rest : {before, after}) {
        if (rest.begin < rest.end) add(*marks, {older, rest});
      }
    }
  }
  add(ruins_, {failure, range});
}

// A mark that reaches beyond `range` may still matter to an earlier task that has not started.
void Taint::miss_write(Sequence task, Range range, const std::vector<FailurePtr>& failures) {
  std::erase_if(missed_, [&](const Mark& mark) {
    return range.covers(mark.range) && !mark.failure->is_news_to(task);
  });
  for (const FailurePtr& failure : failures) {
    if (failure->is_news_to(task)) add(missed_, {failure, range});
  }
}

// So that a loop that keeps failing stays bounded, a full list only stretches its last mark.
void Taint::add(std::vector<Mark>& marks, Mark mark) {
  const auto touching = std::ranges::find_if(marks, [&](const Mark& old) {
    return old.failure == mark.failure && old.range.begin <= mark.range.end &&
           mark.range.begin <= old.range.end;
  });
  if (touching != marks.end()) {
    touching->range = touching->range.with(mark.range);
  } else if (marks.size() < Ledger::kListed) {
    marks.push_back(std::move(mark));
  } else {
    marks.back() = {std::move(mark.failure), marks.back().range.with(mark.range)};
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
