// What each instruction set offers. `routines.h` is compiled once for each of them.
//
// No file in this folder may use a function that other files could share, such as the standard
// library's: the linker might keep the copy that needs AVX-512.
#pragma once

#include <cstdint>

namespace plait::vector {

// An element-wise function of contiguous arrays. The output may be one of the inputs.
// Only a backward function has a `head`, the gradient of its forward function's result.
template <class T>
struct ElementRoutine {
  const char* name;
  void (*run)(const T* data, const T* head, T* out, int64_t count);
  double cost;  // nanoseconds for a byte of output
};

// An operation on two contiguous arrays, or on one of them and a number, which is read only once.
// The output may be one of the arrays.
template <class T>
struct ArithmeticRoutine {
  using Run = void (*)(const T* a, const T* b, T* out, int64_t count);

  Run of_arrays, of_number_and_array, of_array_and_number;
};

// A long axis is split into segments. One step finds each segment's maximum and sum, and the next
// combines those and writes the results. A short axis is done in one step, `whole`.
enum class Phase { whole, summarise, finish };

inline constexpr int64_t kTileColumns = 64;

// Contiguous (outer, length, inner) arrays that do not overlap, normalised along the middle axis.
// An item of work is one segment of one tile of columns.
template <class T>
struct SoftmaxWork {
  Phase phase;
  int64_t length, inner, segments;
  T sign, scale;           // of the data; `scale` is positive and finite
  const T *data, *head;    // for a backward function, `data` is the forward one's result
  const int64_t* lengths;  // if given, how much of each row counts; then inner = segments = 1
  T *maxima, *totals;      // (outer, segments, inner)
  T* out;
};

template <class T>
struct SoftmaxRoutine {
  const char* name;
  void (*run)(const SoftmaxWork<T>& work, int64_t first_item, int64_t end_item);
  double cost;  // nanoseconds for a byte of output
};

// Argmax or argmin of each of several contiguous rows, which are at least kMinSearchLength long.
template <class T>
using SearchRoutine = void (*)(const T* data, int64_t rows, int64_t length, int64_t* found);

inline constexpr int64_t kMinSearchLength = 16;  // the most lanes that a register has

// Makes the variates of `count` consecutive blocks, at most kBatch, of a random draw.
using VariateRoutine = void (*)(uint64_t key, uint64_t draw, uint64_t first, int count,
                                double* out);

inline constexpr int kBatch = 64;

template <class T>
struct Routines {
  ElementRoutine<T> elements[14];
  SoftmaxRoutine<T> softmaxes[4];
  SearchRoutine<T> smallest, largest;
  ArithmeticRoutine<T> add, subtract, multiply, divide;
};

struct ConvolutionRoutines;  // in `convolution_work.h`

struct InstructionSet {
  const struct LayerRoutines* layers;  // in `layer_work.h`
  Routines<float> float32;
  Routines<double> float64;
  VariateRoutine coarse_uniform, fine_uniform, exponential, normal;
  const ConvolutionRoutines *dense, *depthwise;
  ElementRoutine<double> circular[2];
};

extern const InstructionSet kBaseline, kAvx2, kAvx512;

}  // namespace plait::vector
