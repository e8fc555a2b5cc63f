// What a convolution's kernel tells the routines in this folder.
#pragma once

#include <cstdint>

namespace plait::vector {

inline constexpr int64_t kMostTaps = 128;

// Work is divided at multiples of this many output positions, which are whole tiles everywhere.
inline constexpr int64_t kPanel = 48;

// The weight's gradient unfolds up to this many terms at a time, or one channel's if that is more.
inline constexpr int64_t kWeightTerms = 108;

// Rows of the output that a 3 x 3 depthwise layer takes at a time, so that they stay in the cache.
inline constexpr int64_t kBand = 16;

// So few positions after the last whole register are not worth one of their own.
inline constexpr int64_t kMostLeftOver = 4;

struct WindowAxis {
  int64_t input = 1, kernel = 1, stride = 1, dilate = 1, pad = 0, output = 1;
};

// A window with fewer than three axes has leading axes of size 1. No size is 0.
struct WindowShape {
  WindowAxis depth, height, width;
  int64_t taps, plane, positions;  // the products of the kernel's, input's and output's sizes
  bool is_pointwise;               // each output reads the input at its own position, and no other
};

// Contiguous arrays of one group of one image. A depthwise layer counts as a single group.
struct ConvolutionWork {
  WindowShape window;
  int64_t channels;
  const float *data, *weight;
  const float *scale, *bias, *residual;  // each may be null
  float lowest, highest;
  float* out;
};

// The same for a gradient, which is added to `out`. That of the weight sums over several images.
struct GradientWork {
  WindowShape window;
  int64_t channels, filters;
  const float *head, *other;  // the other is the weight for the data, and the data for the weight
  float* out;
  int64_t images, per_image, per_head;  // the last two are elements from one image to the next
};

struct Range {
  int64_t begin, end;
};

struct ConvolutionRoutines {
  void (*forward)(const ConvolutionWork& work, Range filters, Range positions);
  void (*backward_data)(const GradientWork& work, Range channels);
  void (*backward_weight)(const GradientWork& work, Range channels, Range positions);

  // `forward` for 3 x 3 windows. A depthwise layer's range is of rows. A dense one's is of the
  // blocks of `winograd.h`, of which it takes `block_panel` at a time, with transformed weights.
  void (*forward_3x3)(const ConvolutionWork& work, Range filters, Range range);
  int64_t block_panel;
  void (*transform_weights)(const float* weight, int64_t channels, Range filters, float* out);
};

}  // namespace plait::vector
