#include "engine/gpu/native/block.h"

#include "engine/gpu/native/device.h"

namespace plait::gpu {
namespace {

// Beyond this many uses, those on each stream are merged. This bounds the cost of a launch.
constexpr size_t kMaxUses = 32;

}  // namespace

void add_position(StreamPositions& positions, StreamPosition position) {
  const auto same = std::ranges::find(positions, position.stream, &StreamPosition::stream);
  if (same == positions.end()) return positions.push_back(position);
  same->tick = std::max(same->tick, position.tick);
}

Async all_reached(StreamPositions positions) {
  for (const StreamPosition position : positions) position.expedite();
  for (const StreamPosition position : positions) co_await position.reached();
}

void Uses::find_conflicts(Range range, bool writes, StreamPositions& found) const {
  for (const Use& use : uses_) {
    if ((writes || use.writes) && use.range.meets(range) && !use.position.is_processed()) {
      add_position(found, use.position);
    }
  }
}

void Uses::add(Range range, bool writes, StreamPosition position) {
  const auto is_superseded = [&](const Use& use) {
    const bool is_earlier_read =
        !use.writes && use.position.stream == position.stream && use.position.tick <= position.tick;
    return use.position.is_processed() || ((writes || is_earlier_read) && range.covers(use.range));
  };
  uses_.resize(std::remove_if(uses_.begin(), uses_.end(), is_superseded) - uses_.begin());
  uses_.push_back({position, range, writes});
  if (uses_.size() <= kMaxUses) return;

  Use* end = uses_.begin();
  for (const Use use : uses_) {
    Use* const like = std::find_if(uses_.begin(), end, [&](const Use& kept) {
      return kept.position.stream == use.position.stream && kept.writes == use.writes;
    });
    if (like == end) *end++ = use;
    like->range = like->range.with(use.range);
    like->position.tick = std::max(like->position.tick, use.position.tick);
  }
  uses_.resize(end - uses_.begin());
}

void Uses::add_as_writes(const Uses& others) {
  for (const Use& use : others.uses_) uses_.push_back({use.position, kWhole, true});
}

Stream* Uses::last_writer(Range range) const {
  for (const auto& [position, used, writes] : uses_) {
    if (writes && used.meets(range) && position.stream->end().tick == position.tick)
      return position.stream;
  }
  return nullptr;
}

bool Uses::are_only_on(const Stream* stream) const {
  return std::ranges::all_of(uses_, [&](const Use& use) {
    return use.position.stream == stream || use.position.is_reached();
  });
}

void release(Block& block) {
  if (block.external_owner) {
    delete &block;
  } else {
    block.device.pool.release(block);
  }
}

}  // namespace plait::gpu
