// The kernel of a fused pass (engine/native/fusion.h). It calls each task's inner loops in turn on
// one tile of a row, so nothing is compiled at run time.
#include <atomic>

#include "engine/native/fusion.h"
#include "engine/native/threads.h"
#include "ops/backends/cpu/native/kernels.h"
#include "ops/core/native/axes.h"

namespace plait {
namespace {

// In elements. Threads then share no cache line, and only a row's last tile has a partial vector.
constexpr int64_t kChunkUnit = 64, kTileUnit = 16;

// The registers share this much memory, and each takes no more than its part of the L1 cache.
constexpr int64_t kRegistersBytes = 48 << 10;
constexpr int64_t kLargestTileBytes = 4 << 10;

// Some of NumPy's loops take arrays that touch for arrays that overlap, and then give other bits.
constexpr int64_t kGapBytes = kAlignment;

// Short segments of a reduction are computed together, up to this size.
constexpr int64_t kBatchBytes = 16 << 10;

// While the loops work on a tile, they ask nothing of memory, and the hardware stops prefetching.
// So a pass over more than this prefetches its next tile. A smaller one is probably in the cache.
constexpr int64_t kFewestStreamedBytes = 2 << 20;

// Of arrays that are this near to each other, such as shifted views, only the foremost is
// prefetched.
constexpr int64_t kNearBytes = 128 << 10;

// A line's cost is estimated for memory, and on a tile it is several times lower. So once a pass
// has enough chunks for many cores, they get longer, and its threads visit the scheduler less
// often.
constexpr double kEnoughChunks = 256, kLongestStretch = 4;

constexpr size_t kMostValues = Fusion::kMostLines * Instruction::kMostOperands;

class Fused final : public RangeKernel {
 public:
  Fused(const Fusion& fusion, int threads, int64_t& scratch_bytes)
      : shape_(fusion.lines[0].instruction->shape), reduction_(fusion.reduction) {
    int64_t size = 1;
    for (const int64_t each : shape_) size *= each;
    place_arrays(fusion);
    choose_streams(fusion, size);
    place_registers(fusion);
    for (Stream& stream : streams_) {
      stream.bytes_per_call = aligned(ceil_div(tile_ * stream.itemsize, std::ssize(calls_)));
    }

    double element_cost = 0;
    for (const Fusion::Line& line : fusion.lines) element_cost += line.instruction->cost;
    if (reduction_) element_cost += reduction_->element_cost;
    const double estimated_chunks = static_cast<double>(size) * element_cost / kChunkCost;
    element_cost /= std::clamp(estimated_chunks / kEnoughChunks, 1.0, kLongestStretch);
    if (reduction_) {
      const int64_t segment = reduction_->start_of(1), itemsize = reduction_->input.itemsize;
      cut(reduction_->segments, static_cast<double>(segment) * element_cost);
      segments_per_batch_ = std::max<int64_t>(kBatchBytes / (segment * itemsize), 1);
      const Fusion::Value& input = fusion.values[reduced_value_];
      if (input.is_register) {
        workspace_bytes_ += aligned(segments_per_batch_ * segment * itemsize);
      } else {
        stored_input_ = input.address;
      }
    } else {
      cut(size, element_cost, kChunkUnit);
    }
    is_workspace_taken_ = std::vector<std::atomic<bool>>(std::min<int64_t>(threads, chunks));
    workspaces_offset_ = aligned(scratch_bytes);
    scratch_bytes = workspaces_offset_ + std::ssize(is_workspace_taken_) * workspace_bytes_;
  }

 private:
  struct Array {
    size_t value;
    char* address;
  };
  struct Stream {
    size_t value;
    int64_t itemsize, bytes_per_call;
  };
  struct Register {
    size_t value;
    int64_t offset;
  };
  struct Call {
    Instruction::Loop loop;
    void* extra;
    std::array<uint16_t, Instruction::kMostOperands> values;
    std::array<intptr_t, Instruction::kMostOperands> strides;
  };

  static int64_t aligned(int64_t bytes) { return ceil_div(bytes, kAlignment) * kAlignment; }

  // Scalars count as arrays whose strides are 0.
  void place_arrays(const Fusion& fusion) {
    for (size_t i = 0; i < fusion.values.size(); ++i) {
      if (fusion.values[i].is_register) continue;
      arrays_.push_back({i, fusion.values[i].address});
      strides_.push_back(fusion.values[i].elements->strides);
    }
    const size_t last_axis = shape_.size() - 1;
    merge_axes(shape_, strides_);

    calls_.reserve(fusion.lines.size());
    for (const auto& [instruction, values] : fusion.lines) {
      Call& call = calls_.emplace_back(instruction->loop, instruction->extra, values);
      for (size_t i = 0; i < instruction->operands.size(); ++i) {
        call.strides[i] = instruction->operands[i].strides[last_axis];
      }
    }
  }

  // The streams are the arrays that are neither broadcast nor strided along a row.
  void choose_streams(const Fusion& fusion, int64_t size) {
    int64_t bytes = 0;
    for (size_t i = 0; i < arrays_.size(); ++i) {
      const size_t value = arrays_[i].value;
      const int64_t itemsize = fusion.values[value].elements->itemsize;
      const Dims& strides = strides_[i];
      if (strides[strides.size() - 1] != itemsize || std::ranges::count(strides, 0)) continue;
      const auto ahead_of = [&](const Stream& other) {
        return reinterpret_cast<intptr_t>(arrays_[i].address) -
               reinterpret_cast<intptr_t>(fusion.values[other.value].address);
      };
      const auto near = std::ranges::find_if(streams_, [&](const Stream& other) {
        return other.itemsize == itemsize && std::abs(ahead_of(other)) < kNearBytes;
      });
      if (near == streams_.end()) {
        streams_.push_back({value, itemsize});
        bytes += size * itemsize;
      } else if (ahead_of(*near) > 0) {
        near->value = value;
      }
    }
    if (bytes < kFewestStreamedBytes) streams_.clear();
  }

  // A register is used again once its value is dead, but never by the line that last reads it.
  void place_registers(const Fusion& fusion) {
    const auto values_of = [](const Fusion::Line& line) {
      return std::span(line.values).first(line.instruction->operands.size());
    };
    std::array<size_t, kMostValues> last_line;
    int64_t widest = 1;
    for (size_t i = 0; i < fusion.lines.size(); ++i) {
      for (const size_t value : values_of(fusion.lines[i])) {
        last_line[value] = i;
        widest = std::max(widest, fusion.values[value].elements->itemsize);
      }
    }

    SmallVector<size_t, Fusion::kMostLines> busy_until;
    std::array<bool, kMostValues> is_placed{};
    if (reduction_) is_placed[reduced_value_ = fusion.reduced_value] = true;
    for (size_t i = 0; i < fusion.lines.size(); ++i) {
      const size_t value = values_of(fusion.lines[i]).back();
      if (!fusion.values[value].is_register || std::exchange(is_placed[value], true)) continue;
      const size_t free = std::ranges::find_if(busy_until, [&](size_t line) { return line < i; }) -
                          busy_until.begin();
      if (free == busy_until.size()) busy_until.resize(free + 1);
      busy_until[free] = last_line[value];
      registers_.push_back({value, static_cast<int64_t>(free)});
    }

    const int64_t share =
        kRegistersBytes / std::max<int64_t>(std::ssize(busy_until), 1) - kGapBytes;
    // Very many registers of complex128 take a little more than their share.
    tile_ =
        std::max<int64_t>(std::min(share, kLargestTileBytes) / widest / kTileUnit, 1) * kTileUnit;
    const int64_t pitch = aligned(tile_ * widest) + kGapBytes;
    for (Register& each : registers_) each.offset *= pitch;
    workspace_bytes_ = registers_bytes_ = std::ssize(busy_until) * pitch;
  }

  void run_range(char* const* slots, int64_t begin, int64_t end) const override {
    // Each core tries the same one first, which is then in its cache.
    size_t number = static_cast<size_t>(current_core()) % is_workspace_taken_.size();
    while (is_workspace_taken_[number].exchange(true, std::memory_order_acquire)) {
      number = (number + 1) % is_workspace_taken_.size();
    }
    char* const registers = slots[kScratchSlot] + workspaces_offset_ + number * workspace_bytes_;
    if (reduction_) {
      char* const buffer = stored_input_ ? nullptr : registers + registers_bytes_;
      for (int64_t first = begin; first < end; first += segments_per_batch_) {
        const int64_t last = std::min(first + segments_per_batch_, end);
        const int64_t start = reduction_->start_of(first);
        evaluate(start, reduction_->start_of(last), registers, buffer);
        reduction_->reduce(buffer ? buffer : stored_input_ + start * reduction_->input.itemsize,
                           slots, first, last);
      }
    } else {
      evaluate(begin, end, registers, nullptr);
    }
    is_workspace_taken_[number].store(false, std::memory_order_release);
  }

  // Each call prefetches a part of the next tile, since a long run of prefetches would stall. The
  // addresses need not be valid.
  [[gnu::always_inline]] void prefetch(const Stream& stream, const char* tile, int64_t count,
                                       int64_t call) const {
    const uintptr_t next = reinterpret_cast<uintptr_t>(tile) + tile_ * stream.itemsize;
    const int64_t begin = call * stream.bytes_per_call;
    const int64_t end = std::min(begin + stream.bytes_per_call, count * stream.itemsize);
    for (int64_t byte = begin; byte < end; byte += kAlignment) {
      __builtin_prefetch(reinterpret_cast<const void*>(next + byte));
    }
  }

  // Computes these elements, in row-major order. A reduced register goes to `buffer`.
  void evaluate(int64_t begin, int64_t end, char* registers, char* buffer) const {
    std::array<char*, kMostValues> tiles;
    for (const auto& [value, offset] : registers_) tiles[value] = registers + offset;

    const size_t last_axis = shape_.size() - 1;
    const int64_t row_size = shape_[last_axis];
    std::array<int64_t, kMaxAxes> position;
    for (size_t axis = shape_.size(), rest = begin; axis-- > 0; rest /= shape_[axis]) {
      position[axis] = rest % shape_[axis];
    }

    for (int64_t at = begin; at < end;) {
      const intptr_t count = std::min({tile_, end - at, row_size - position[last_axis]});
      for (size_t i = 0; i < arrays_.size(); ++i) {
        char* tile = arrays_[i].address;
        for (size_t axis = 0; axis <= last_axis; ++axis) tile += position[axis] * strides_[i][axis];
        tiles[arrays_[i].value] = tile;
      }
      if (buffer) tiles[reduced_value_] = buffer + (at - begin) * reduction_->input.itemsize;

      int64_t calls_made = 0;
      for (const Call& call : calls_) {
        for (const Stream& stream : streams_)
          prefetch(stream, tiles[stream.value], count, calls_made);
        ++calls_made;
        char* operands[Instruction::kMostOperands];
        for (size_t i = 0; i < std::size(operands); ++i) operands[i] = tiles[call.values[i]];
        call.loop(operands, &count, call.strides.data(), call.extra);
      }

      at += count;
      position[last_axis] += count;
      for (size_t axis = last_axis; axis > 0 && position[axis] == shape_[axis]; --axis) {
        position[axis] = 0;
        ++position[axis - 1];
      }
    }
  }

  Dims shape_;
  std::vector<Array> arrays_;
  std::vector<Dims> strides_;  // of each of those
  std::vector<Stream> streams_;
  std::vector<Register> registers_;
  std::vector<Call> calls_;
  int64_t tile_ = 0;

  const Reduction* reduction_;
  size_t reduced_value_ = 0;
  int64_t segments_per_batch_ = 0;
  const char* stored_input_ = nullptr;  // null if the reduction reads a register

  // Each thread that runs a chunk takes a workspace: the registers, and then a batch of segments.
  // The workspaces follow the reduction's own scratch.
  int64_t registers_bytes_ = 0, workspace_bytes_ = 0, workspaces_offset_ = 0;
  mutable std::vector<std::atomic<bool>> is_workspace_taken_;
};

}  // namespace

void bind_fused(nb::module_&) {
  Fusion::make_kernel = [](const Fusion& fusion, int threads, int64_t& scratch_bytes) {
    return make_step<Fused>(fusion, threads, scratch_bytes).kernel;
  };
}

}  // namespace plait
