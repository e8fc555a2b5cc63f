// The work of an operator that involves a GPU, as the engine sees it: stages that run in order.
// Most have one stage, which launches kernels. The GPU back end defines the kinds of stage.
#pragma once

#include "engine/gpu/native/device.h"

namespace plait::gpu {

class OperatorRun;

class Stage {
 public:
  virtual ~Stage() = default;
  // May throw a Fault.
  virtual Async execute(OperatorRun& run) const = 0;
};

// Reads the error reports that kernels wrote to host memory, and throws a Fault if there is one.
class Check {
 public:
  virtual ~Check() = default;
  virtual void read(const char* reports) const = 0;
};

// The inherited `scratch_bytes` is the scratch on the host.
struct StagedProgram : Program {
  // A GPU that the program uses. Only a copy between two GPUs has more than one location.
  struct Location {
    Device* device;
    StreamKind stream;
    int64_t scratch_bytes;
  };

  std::vector<Location> locations;  // GPU outputs are at the last one
  std::vector<std::shared_ptr<const Stage>> stages;
  std::vector<std::shared_ptr<const Check>> checks;

  // Whether it only launches kernels that write new arrays. Such a program may run before the index
  // checks of its inputs have been read.
  bool is_speculative = false;
  bool calls_python = false;
  int64_t bytes_allocated = 0;
};

}  // namespace plait::gpu
