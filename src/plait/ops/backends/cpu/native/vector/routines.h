// All the routines, for whichever instruction set the including file is compiled for.
#pragma once

#include "ops/backends/cpu/native/vector/arithmetic.h"
#include "ops/backends/cpu/native/vector/circular.h"
#include "ops/backends/cpu/native/vector/convolution_gradients.h"
#include "ops/backends/cpu/native/vector/depthwise.h"
#include "ops/backends/cpu/native/vector/normal.h"
#include "ops/backends/cpu/native/vector/normalising.h"
#include "ops/backends/cpu/native/vector/pooling.h"
#include "ops/backends/cpu/native/vector/recurrence.h"
#include "ops/backends/cpu/native/vector/search.h"
#include "ops/backends/cpu/native/vector/softmax.h"
#include "ops/backends/cpu/native/vector/variates.h"
#include "ops/backends/cpu/native/vector/winograd.h"

namespace plait::vector {
namespace {

template <class Function, class T>
[[gnu::flatten]] void forward(const T* data, const T*, T* out, int64_t count) {
  for_each_pack<T>(0, count, [=](auto at) { at.store(out, Function::value(at.load(data))); });
}

template <class Function, class T>
[[gnu::flatten]] void backward(const T* data, const T* head, T* out, int64_t count) {
  for_each_pack<T>(
      0, count, [=](auto at) { at.store(out, Function::gradient(at.load(data), at.load(head))); });
}

template <class T>
constexpr Routines<T> kRoutines = {
    {
        {"exp", forward<Exp>, 0.1},
        {"erf", forward<Erf>, 0.3},
        {"gelu", forward<Gelu>, 0.25},
        {"gelu_derivative", forward<GeluDerivative>, 0.25},
        {"relu", forward<Relu>, 0.04},
        {"relu_backward", backward<Relu>, 0.05},
        {"sigmoid", forward<Sigmoid>, 0.1},
        {"sigmoid_backward", backward<Sigmoid>, 0.12},
        {"tanh", forward<Tanh>, 0.1},
        {"tanh_backward", backward<Tanh>, 0.12},
        {"softrelu", forward<Softrelu>, 0.15},
        {"softrelu_backward", backward<Softrelu>, 0.12},
        {"softsign", forward<Softsign>, 0.05},
        {"softsign_backward", backward<Softsign>, 0.05},
    },
    {
        {"softmax", softmax<Forward<T, false>>, 0.15},
        {"log_softmax", softmax<Forward<T, true>>, 0.15},
        {"softmax_backward", softmax<Backward<T, false>>, 0.08},
        {"log_softmax_backward", softmax<Backward<T, true>>, 0.15},
    },
    search<T, false>,
    search<T, true>,
    arithmetic<T>(kAdd),
    arithmetic<T>(kSubtract),
    arithmetic<T>(kMultiply),
    arithmetic<T>(kDivide),
};

constexpr LayerRoutines kLayers = {pool,
                                   unpool_maxima,
                                   for_groups<kNormalise>,
                                   for_groups<kNormaliseBackward>,
                                   for_groups<kRescale>,
                                   recur,
                                   recur_backward};

constexpr ConvolutionRoutines kDense = {
    convolve,         backward_data, backward_weight, convolve_blocks, kBlockRegisters * kLanes,
    transform_weights};
constexpr ConvolutionRoutines kDepthwise = {depthwise, depthwise_backward_data,
                                            depthwise_backward_weight, depthwise_by_rows};

constexpr InstructionSet kCompiled = {
    &kLayers,
    kRoutines<float>,
    kRoutines<double>,
    variates<CoarseUniform>,
    variates<FineUniform>,
    variates<StandardExponential>,
    variates<StandardNormal>,
    &kDense,
    &kDepthwise,
    {{"sin", forward<Circular<false>>, 0.15}, {"cos", forward<Circular<true>>, 0.15}}};

}  // namespace
}  // namespace plait::vector
