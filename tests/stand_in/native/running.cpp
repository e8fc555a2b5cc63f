// Runs a kernel that was compiled for the host, and learns from it which memory it touches.
//
// Kernels are compiled with -fsanitize=thread, so they announce each access before they make it.
// The linker sends those calls here, and no sanitizer's library is involved. The simulator runs one
// operation at a time, so the state here needs no lock.
#include "running.h"

#include <link.h>

#include <algorithm>
#include <stdexcept>

#include "cuda_on_host.h"

namespace stand_in {
namespace {

using plait::gpu::Address;
using plait::gpu::simulator::Touch;

struct Range {
  Address begin, end;

  bool holds(Address address, size_t bytes) const {
    return address >= begin && address < end && bytes <= end - address;
  }
};

// A set of bytes. Threads mostly go on where an earlier one stopped, in one of a few arrays.
class Footprint {
 public:
  void add(Address begin, Address end) {
    const size_t recent = std::min<size_t>(ranges_.size(), 4);
    for (auto range = ranges_.end() - recent; range != ranges_.end(); ++range) {
      if (begin > range->end || end < range->begin) continue;
      *range = {std::min(begin, range->begin), std::max(end, range->end)};
      return;
    }
    ranges_.push_back({begin, end});
    if (ranges_.size() > limit_) limit_ = std::max(limit_, 2 * merged().size());
  }

  const std::vector<Range>& merged() {
    std::sort(ranges_.begin(), ranges_.end(), [](Range a, Range b) { return a.begin < b.begin; });
    size_t kept = 0;
    for (const Range range : ranges_) {
      if (kept > 0 && range.begin <= ranges_[kept - 1].end) {
        ranges_[kept - 1].end = std::max(ranges_[kept - 1].end, range.end);
      } else {
        ranges_[kept++] = range;
      }
    }
    ranges_.resize(kept);
    return ranges_;
  }

 private:
  std::vector<Range> ranges_;
  size_t limit_ = 1 << 12;
};

struct Visited {
  Range allocation;
  Footprint read, written;
};

std::vector<Visited> visited;
// The libraries' own data, which holds shared memory, constants and the threads' coordinates.
std::vector<Range> static_data;
cuda_on_host::JumpBuffer on_fault;
char complaint[200];
bool is_backwards = false;
// Other threads call into a kernel's library too, to load it and to ask for its entries.
__attribute__((tls_model("initial-exec"))) thread_local bool is_running = false;

void fault(const char* problem, Address address, size_t bytes, bool writes) {
  std::snprintf(complaint, sizeof complaint, "thread %u of block %u %s %zu bytes at 0x%llx, %s",
                threadIdx.x, blockIdx.x, writes ? "writes" : "reads", bytes, address, problem);
  cuda_on_host::jump(on_fault);
}

bool find_static_data(Address address) {
  const auto search = [](dl_phdr_info* library, size_t, void* wanted) {
    for (int i = 0; i < library->dlpi_phnum; ++i) {
      const auto& segment = library->dlpi_phdr[i];
      const Address begin = library->dlpi_addr + segment.p_vaddr;
      const Range range{begin, begin + segment.p_memsz};
      if (segment.p_type != PT_LOAD || !range.holds(reinterpret_cast<Address>(wanted), 1)) continue;
      static_data.push_back(range);
      return 1;
    }
    return 0;
  };
  return dl_iterate_phdr(search, reinterpret_cast<void*>(address));
}

// Returns null for memory that stands for shared memory or constants.
Visited* find_memory(Address address, size_t bytes, bool writes) {
  for (Visited& each : visited) {
    if (each.allocation.holds(address, bytes)) return &each;
  }
  for (const Range& range : static_data) {
    if (range.holds(address, bytes)) return nullptr;
  }
  if (const auto found = plait::gpu::simulator::find_allocation(address)) {
    const Range allocation{found->address, found->address + found->bytes};
    if (!allocation.holds(address, bytes)) fault("past its allocation", address, bytes, writes);
    return &visited.emplace_back(Visited{allocation});
  }
  if (!find_static_data(address)) fault("which is in no allocation", address, bytes, writes);
  return nullptr;
}

void note_off_stack(Address address, size_t bytes, size_t alignment, bool writes) {
  if (!is_running) return;
  Visited* const memory = find_memory(address, bytes, writes);
  if (!memory) return;
  if (address % alignment) fault("which is misaligned", address, bytes, writes);
  (writes ? memory->written : memory->read).add(address, address + bytes);
}

// The thread's stack is this near, and the margins of allocations keep them further away.
__attribute__((always_inline)) inline void note(const void* pointer, size_t bytes, size_t alignment,
                                                bool writes) {
  const auto address = reinterpret_cast<Address>(pointer);
  const auto frame = reinterpret_cast<Address>(__builtin_frame_address(0));
  if (address - frame >= cuda_on_host::kStackBytes)
    note_off_stack(address, bytes, alignment, writes);
}

// Says whether every thread finished.
__attribute__((noinline)) bool run_grid(const Entry& entry, unsigned blocks, unsigned threads,
                                        void** parameters) {
  if (__builtin_setjmp(on_fault)) {
    // The grid was left in mid-flight, so its lock is still held and its fibers are of no use.
    cuda_on_host::one_grid_at_a_time.unlock();
    cuda_on_host::fibers_made = 0;
    return false;
  }
  is_backwards = !is_backwards;
  cuda_on_host::run_grid(blocks, threads, is_backwards,
                         [&] { entry.run_thread(entry.kernel, parameters); });
  return true;
}

}  // namespace

std::vector<Touch> run(const Entry& entry, const plait::gpu::simulator::LaunchShape& shape,
                       void** parameters) {
  const auto [grid, block, shared_bytes] = shape;
  if (grid[1] * grid[2] != 1 || block[1] * block[2] != 1 || shared_bytes) {
    throw std::runtime_error("the stand-in has only one dimension and static shared memory");
  }
  visited.clear();
  is_running = true;
  const bool is_finished = run_grid(entry, grid[0], block[0], parameters);
  is_running = false;
  if (!is_finished) throw std::runtime_error(complaint);
  std::vector<Touch> touches;
  for (Visited& each : visited) {
    for (auto [begin, end] : each.read.merged()) touches.push_back({begin, end - begin, false});
    for (auto [begin, end] : each.written.merged()) touches.push_back({begin, end - begin, true});
  }
  return touches;
}

}  // namespace stand_in

// The compiler uses a sized call only where the type promises that alignment.
#define HOOKS(name, writes)                                                       \
  void __wrap___tsan_##name##1(void* at) { stand_in::note(at, 1, 1, writes); }    \
  void __wrap___tsan_##name##2(void* at) { stand_in::note(at, 2, 2, writes); }    \
  void __wrap___tsan_##name##4(void* at) { stand_in::note(at, 4, 4, writes); }    \
  void __wrap___tsan_##name##8(void* at) { stand_in::note(at, 8, 8, writes); }    \
  void __wrap___tsan_##name##16(void* at) { stand_in::note(at, 16, 16, writes); } \
  void __wrap___tsan_##name##_range(void* at, size_t bytes) {                     \
    if (bytes) stand_in::note(at, bytes, 1, writes);                              \
  }

extern "C" {

HOOKS(read, false)
HOOKS(write, true)

void __wrap___tsan_init() {}

void* __wrap_memcpy(void* to, void* from, size_t bytes) {
  __wrap___tsan_read_range(from, bytes);
  __wrap___tsan_write_range(to, bytes);
  return std::memcpy(to, from, bytes);
}

void* __wrap_memset(void* to, int byte, size_t bytes) {
  __wrap___tsan_write_range(to, bytes);
  return std::memset(to, byte, bytes);
}
}
