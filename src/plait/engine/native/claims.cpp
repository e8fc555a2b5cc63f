#include "engine/native/claims.h"

#include "engine/native/task.h"

namespace plait {
namespace {

constexpr int kMostSegments = 16;  // that one new claim may meet
constexpr size_t kMostReaders = 16;

void wait_for(Claim* earlier, Task& task) {
  if (!earlier || (!earlier->waiting.empty() && earlier->waiting.back() == &task)) return;
  earlier->waiting.push_back(&task);
  ++task.obstacles;
}

}  // namespace

// The first segment that ends after `position`.
Claims::Segments::iterator Claims::first_after(int64_t position) {
  // Rows are usually claimed in order, and then there is nothing to search.
  if (segments_.empty() || segments_.rbegin()->second.end <= position) return segments_.end();
  const auto next = segments_.upper_bound(position);
  const bool is_inside = next != segments_.begin() && std::prev(next)->second.end > position;
  return is_inside ? std::prev(next) : next;
}

// Rows usually finish in order too.
Claims::Segments::iterator Claims::find(int64_t begin) {
  const bool is_first = !segments_.empty() && segments_.begin()->first == begin;
  return is_first ? segments_.begin() : segments_.find(begin);
}

bool Claims::is_crowded(Range range, bool writes) {
  int met = 0;
  for (auto at = first_after(range.begin); at != segments_.end() && at->first < range.end; ++at) {
    if (++met > kMostSegments || (!writes && at->second.readers.size() >= kMostReaders))
      return true;
  }
  return false;
}

void Claims::split_at(int64_t position) {
  const auto at = first_after(position);
  if (at == segments_.end() || at->first >= position) return;
  Segment& segment = at->second;
  segments_.emplace_hint(std::next(at), position, segment);
  segment.end = position;
  if (segment.writer) segment.writer->segments.push_back(position);
  for (Claim* reader : segment.readers) reader->segments.push_back(position);
}

Claim* Claims::add(Range range, bool writes, Task& task) {
  if (is_crowded(range, writes)) return nullptr;
  auto* claim = new Claim{range, &task};
  split_at(range.begin);
  split_at(range.end);

  auto at = first_after(range.begin);
  for (int64_t position = range.begin;; position = at++->second.end) {
    if (at == segments_.end() || at->first > position) {
      const int64_t gap_end = at == segments_.end() ? range.end : std::min(at->first, range.end);
      at = segments_.emplace_hint(at, position, Segment{gap_end});
    }
    Segment& segment = at->second;
    wait_for(segment.writer, task);
    if (writes) {
      for (Claim* reader : segment.readers) wait_for(reader, task);
      segment = {segment.end, claim};
    } else {
      segment.readers.push_back(claim);
    }
    claim->segments.push_back(position);
    if (segment.end == range.end) return claim;  // a step past the last segment climbs the tree
  }
}

void Claims::find_users(Range range, bool readers_too, std::vector<Task*>& found) {
  for (auto at = first_after(range.begin); at != segments_.end() && at->first < range.end; ++at) {
    const Segment& segment = at->second;
    if (segment.writer) found.push_back(segment.writer->task);
    if (!readers_too) continue;
    for (const Claim* reader : segment.readers) found.push_back(reader->task);
  }
}

std::unique_ptr<Claim> Claims::remove(Claim* claim) {
  for (const int64_t begin : claim->segments) {
    const auto at = find(begin);
    if (at == segments_.end()) continue;
    Segment& segment = at->second;
    std::erase(segment.readers, claim);
    if (segment.writer == claim) segment.writer = nullptr;
    if (!segment.writer && segment.readers.empty()) segments_.erase(at);
  }
  return std::unique_ptr<Claim>(claim);
}

}  // namespace plait
