// The compiled module. Each layer binds its own parts, and _core.pyi describes them all.
#define PLAIT_IMPORTS_NUMPY
#include "arrays/native/dlpack.h"
#include "arrays/native/indexer.h"
#include "arrays/native/values.h"
#include "autograd/native/bindings.h"
#include "engine/gpu/native/bindings.h"
#include "engine/gpu/simulator/native/bindings.h"
#include "engine/native/array.h"
#include "engine/native/calls.h"
#include "engine/native/jobs.h"
#include "engine/native/lanes.h"
#include "engine/native/lifecycle.h"
#include "engine/native/numpy.h"
#include "engine/native/out_of_memory.h"
#include "engine/native/trace.h"
#include "np/native/bindings.h"
#include "ops/backends/cpu/native/fourier.h"
#include "ops/backends/cpu/native/kernels.h"
#include "ops/backends/cpu/native/layers.h"
#include "ops/backends/gpu/native/commands.h"
#include "ops/backends/gpu/native/stages.h"
#include "ops/core/native/axes.h"
#include "ops/dispatch/native/function.h"
#include "ops/dispatch/native/template.h"

NB_MODULE(_core, module) {
  using namespace plait;
  if (_import_array() < 0) throw nb::python_error();
  nb::set_leak_warnings(false);  // contexts and cached plans live as long as the process

  for (auto bind : {bind_layouts,       bind_arrays,        bind_modes,        bind_calls,
                    bind_out_of_memory, bind_jobs,          bind_lanes,        bind_lifecycle,
                    bind_trace,         bind_functions,     bind_operators,    bind_plans,
                    bind_map,           bind_element_loops, bind_update_loops, bind_index_loops,
                    bind_arange,        bind_random,        bind_reduce,       bind_scans,
                    bind_lapack,        bind_topk,          bind_activations,  bind_blas,
                    bind_gemm,          bind_indexers,      bind_dlpack,       bind_axes,
                    bind_fused,         bind_operands,      bind_templates,    bind_complex_loops,
                    bind_fourier,       bind_layers,        bind_convolution}) {
    bind(module);
  }

  for (auto bind :
       {bind_values, np::bind_scalars, np::bind_host_data, np::bind_adapters, np::bind_indexing}) {
    bind(module);
  }

  autograd::bind(module);

  nb::module_ gpus = module.def_submodule("gpu"), simulated = module.def_submodule("simulator");
  for (auto bind : {gpu::bind_devices, gpu::bind_closures, gpu::bind_commands, gpu::bind_stages})
    bind(gpus);
  gpu::simulator::bind(simulated);
}
