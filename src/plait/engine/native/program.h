// The native work of a task, as the engine sees it: steps that run in order, each cut into chunks.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/native/small_vector.h"
#include "engine/native/variable.h"

namespace plait {

// A program names memory by slot. The addresses are known only when its task starts.
inline constexpr size_t kScalarSlot = 0;
inline constexpr size_t kScratchSlot = 1;
inline constexpr size_t kFirstArraySlot = 2;

struct Instruction;
class Reduction;

// One step. Its chunks may run in any order and at once, and how it is cut depends on shapes alone.
// It may throw a Fault, but only in a step before the program's first write to an existing array.
class Kernel {
 public:
  virtual ~Kernel() = default;
  virtual void run(char* const* slots, int64_t chunk) const = 0;

  // For fusion: what the step does, if it is one of these two kinds.
  virtual const Instruction* instruction() const { return nullptr; }
  virtual const Reduction* reduction() const { return nullptr; }
  virtual bool may_use(size_t /*slot*/) const { return true; }

  int64_t chunks = 1;
  double cost = 0;  // estimated nanoseconds, for all chunks
};

struct Program {
  enum class Fuses : uint8_t { never, elementwise, reduction };

  std::string name;
  std::vector<std::shared_ptr<const Kernel>> steps;
  size_t slots = kFirstArraySlot;
  int64_t scratch_bytes = 0;
  double cost = 0;
  Fuses fuses_as = Fuses::never;
  bool is_worth_fusing = false;
};

// The memory of one run of a program.
class Frame {
 public:
  // Allocates the outputs and the scratch space, or throws a Fault.
  Frame(const Program& program, std::span<const Access> accesses, uint64_t* scalars)
      : slots_(program.slots), scratch_bytes_(program.scratch_bytes) {
    for (const Access& access : accesses) {
      access.variable->allocate();
      slots_[access.slot] = access.variable->data() + access.offset;
    }
    slots_[kScalarSlot] = reinterpret_cast<char*>(scalars);
    slots_[kScratchSlot] = is_pooled() ? host_pool.allocate(scratch_bytes_) : small_scratch_;
    if (!slots_[kScratchSlot]) throw out_of_memory(scratch_bytes_);
  }
  Frame(const Frame&) = delete;
  ~Frame() {
    if (is_pooled()) host_pool.release(slots_[kScratchSlot], scratch_bytes_);
  }

  char* const* slots() const { return slots_.begin(); }

 private:
  bool is_pooled() const { return scratch_bytes_ > int64_t{sizeof small_scratch_}; }

  SmallVector<char*, 8> slots_;
  int64_t scratch_bytes_;
  alignas(kAlignment) char small_scratch_[512];
};

}  // namespace plait
