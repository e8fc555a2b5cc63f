// The work of an operator that involves a GPU, as the engine sees it: stages that run in order.
// Most have one stage, which launches kernels. The GPU back end defines the kinds of stage.
#pragma once

#include "engine/gpu/native/device.h"

namespace plait::gpu {

class Run;

class Stage {
 public:
  virtual ~Stage() = default;
  // May throw a Fault.
  virtual Async perform(Run& run) const = 0;
};

// Reads what a kernel has told the host, and throws the Fault if there is one.
class Check {
 public:
  virtual ~Check() = default;
  virtual void read(const char* reports) const = 0;
};

// Its `scratch_bytes` are on the host.
struct StagedProgram : Program {
  // One of the GPUs that it uses. Only a copy between two has more than one.
  struct Site {
    Device* device;
    StreamKind stream;
    int64_t scratch_bytes;
  };

  std::vector<Site> sites;  // the outputs, if they are on a GPU, are on the last
  std::vector<std::shared_ptr<const Stage>> stages;
  std::vector<std::shared_ptr<const Check>> checks;

  // Whether it only launches kernels into new arrays, so that its inputs may be unchecked.
  bool is_speculative = false;
  bool calls_python = false;
  int64_t bytes_allocated = 0;
};

}  // namespace plait::gpu
