// What the routines for pooling, normalisation and recurrent layers are given. All their arrays are
// contiguous float32. `ops/core/layer_steps.py` says what each step means.
#pragma once

#include <cstdint>

namespace plait::vector {

inline constexpr int64_t kWidestPooledRow = 4096;  // with its padding

// An item is a row of the output, and for the gradient of a maximum it is a plane.
struct PoolingWork {
  enum class Kind { max, sum, avg, avg_inside };
  struct Axis {
    int64_t input, kernel, stride, pad, output;
  };

  Kind kind;
  Axis down, across;
  const float *data, *head;
  float* out;
};

// The elements that share their statistics are a *group*: `runs` runs of `length` elements, of
// which the first starts at `length` times the group's number. An item is `per_item` groups.
struct NormalisingWork {
  int64_t groups, runs, length, channels, per_item;
  bool is_along_channels;  // whether a run has all the channels, or else lies in one
  double eps;
  const float *data, *head, *gamma, *beta;
  const float* mean;  // for `rescale`, which takes each run as a group
  float *statistics, *out;
  float *of_gamma, *of_beta;  // an element for each item, or along channels a row of them
};

// A matrix in *panels* is (ceil(columns / kPanelWidth), rows, kPanelWidth).
inline constexpr int64_t kPanelWidth = 64;

// An item is one sequence of the batch, which depends on no other.
struct RecurrenceWork {
  enum class Cell { rnn_relu, rnn_tanh, lstm, gru };

  Cell mode;
  int64_t length, batch, size, gates, kept_values;
  const float* panels;  // of the matrix that multiplies rows; null if another step does that
  const float *state, *cell, *bias, *head;
  float *states, *kept;
  float *fed, *own;  // or their gradients; in a forward pass, all times reuse `own`
  float *of_state, *of_cell;
};

template <class Work>
using ItemRoutine = void (*)(const Work& work, int64_t first_item, int64_t end_item);

struct LayerRoutines {
  ItemRoutine<PoolingWork> pool, unpool_maxima;
  ItemRoutine<NormalisingWork> normalise, normalise_backward, rescale;
  ItemRoutine<RecurrenceWork> recur, recur_backward;
};

}  // namespace plait::vector
