// A record is one thing that a stage puts on a stream. See records.py, where they are emitted.
#pragma once

#include "engine/gpu/native/run.h"
#include "engine/native/python.h"

namespace plait::gpu {

// Where an operand starts.
struct Operand {
  explicit Operand(nb::handle spec)
      : slot(nb::cast<int>(PLAIT_ATTRIBUTE(spec, slot))),
        offset(nb::cast<int64_t>(PLAIT_ATTRIBUTE(spec, offset))) {}

  Address in(const Run& run, int site) const { return run.address(site, slot, offset); }

  int slot;
  int64_t offset;
};

class Record {
 public:
  virtual ~Record() = default;
  // The site's context is current. Throws a Fault.
  virtual void play(const Run& run, int site) const = 0;
};

// How Python holds these.
struct RecordHandle {
  std::shared_ptr<const Record> record;
};
struct CheckHandle {
  std::shared_ptr<const Check> check;
};

template <class R, class... Args>
RecordHandle make_record(Args&&... args) {
  return {std::make_shared<const R>(std::forward<Args>(args)...)};
}

void bind_records(nb::module_& module);
void bind_products(nb::module_& module);
void bind_simulated_kernels(nb::module_& module);

}  // namespace plait::gpu
