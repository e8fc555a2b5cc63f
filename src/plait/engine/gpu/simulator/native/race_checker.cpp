#include "engine/gpu/simulator/native/race_checker.h"

#include <algorithm>

namespace plait::gpu::simulator {
namespace {

// Forgetting an access can hide a race, but never invents one.
constexpr size_t kMaxRanges = 1 << 14;

}  // namespace

uint64_t Clock::advance(size_t stream) {
  if (stream >= ticks_.size()) ticks_.resize(stream + 1);
  return ++ticks_[stream];
}

void Clock::merge(const Clock& other) {
  if (other.size() > size()) ticks_.resize(other.size());
  for (size_t i = 0; i < other.size(); ++i) ticks_[i] = std::max(ticks_[i], other.ticks_[i]);
}

std::string Access::describe() const {
  return std::string(writes ? "the write" : "the read") + " by " + origin->name + " (operation " +
         std::to_string(origin->tick) + " of stream " + std::to_string(origin->stream) + ")";
}

std::optional<History::Conflict> History::find_conflict(const Touch& touch,
                                                        const IsOrdered& is_ordered) const {
  auto range = ranges_.upper_bound(touch.address);
  if (range != ranges_.begin() && std::prev(range)->second.end > touch.address) --range;
  for (; range != ranges_.end() && range->first < touch.address + touch.bytes; ++range) {
    for (const Access& earlier : range->second.accesses) {
      if ((earlier.writes || touch.writes) && !is_ordered(*earlier.origin)) {
        return Conflict{earlier, std::max(range->first, touch.address)};
      }
    }
  }
  return std::nullopt;
}

void History::add(const Touch& touch, const std::shared_ptr<const Origin>& origin) {
  const Address end = touch.address + touch.bytes;
  const Access access{origin, touch.writes};
  split_at(end);
  auto range = split_at(touch.address);
  if (touch.writes) {
    ranges_.erase(range, ranges_.lower_bound(end));
    ranges_.emplace(touch.address, Range{end, {access}});
  } else {
    for (Address at = touch.address; at < end; at = range->second.end, ++range) {
      if (range == ranges_.end() || range->first > at) {
        const Address gap_end = range == ranges_.end() ? end : std::min(end, range->first);
        range = ranges_.emplace_hint(range, at, Range{gap_end, {}});
      }
      std::erase_if(range->second.accesses, [&](const Access& earlier) {
        return !earlier.writes && earlier.origin->stream == origin->stream;
      });
      range->second.accesses.push_back(access);
    }
  }
  if (ranges_.size() > kMaxRanges) forget_older_half();
}

// Returns the first range that starts at `address` or later.
History::Ranges::iterator History::split_at(Address address) {
  const auto next = ranges_.lower_bound(address);
  if (next == ranges_.begin()) return next;
  Range& before = std::prev(next)->second;
  if (before.end <= address) return next;
  const auto rest = ranges_.emplace_hint(next, address, before);
  before.end = address;
  return rest;
}

void History::forget_older_half() {
  std::vector<std::pair<uint64_t, Address>> by_age;
  for (const auto& [address, range] : ranges_) {
    by_age.emplace_back(range.accesses.back().origin->serial, address);
  }
  const auto middle = by_age.begin() + by_age.size() / 2;
  std::nth_element(by_age.begin(), middle, by_age.end());
  for (auto old = by_age.begin(); old != middle; ++old) ranges_.erase(old->second);
}

}  // namespace plait::gpu::simulator
