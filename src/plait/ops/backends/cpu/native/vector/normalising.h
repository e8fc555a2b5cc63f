// Normalisation and its gradient. Each reads a group twice: for its sums, and then for its results.
#pragma once

#include "ops/backends/cpu/native/vector/layer_work.h"
#include "ops/backends/cpu/native/vector/strips.h"

namespace plait::vector {
namespace {

using Doubles = Pack<double, 2>;  // as many lanes as a Pack<float> has

Doubles widened(Pack<float> values) {
  const auto all = values.registers[0];
  Doubles wide;
#if PLAIT_REGISTER_BYTES == 64
  wide.registers[0] = _mm512_maskz_cvtps_pd(0xff, _mm512_extractf32x8_ps(all, 0));
  wide.registers[1] = _mm512_maskz_cvtps_pd(0xff, _mm512_extractf32x8_ps(all, 1));
#elif PLAIT_REGISTER_BYTES == 32
  wide.registers[0] = _mm256_cvtps_pd(_mm256_castps256_ps128(all));
  wide.registers[1] = _mm256_cvtps_pd(_mm256_extractf128_ps(all, 1));
#else
  wide.registers[0] = Doubles::Values{all[0], all[1]};
  wide.registers[1] = Doubles::Values{all[2], all[3]};
#endif
  return wide;
}

double sum_of_lanes(Doubles values) {
  const auto pairs = Pack<double>::map([&] { return values.registers[0] + values.registers[1]; });
  return Row<double>::across(kPlus, pairs).registers[0][0];
}

template <bool kAlongChannels>
struct Group : NormalisingWork {
  using Lanes = Pack<float>;

  int64_t number;

  // Calls `visit(cursor, start of the run)`.
  void walk(auto visit) const {
    for (int64_t run = 0; run < runs; ++run) {
      const int64_t start = (run * groups + number) * length;
      for_each_register<float>(0, length, [&](auto at) { visit(at, start); });
    }
  }

  // A function from a cursor to the elements of a vector that go with it.
  auto reader(const float* vector) const {
    const float shared = kAlongChannels ? 0 : vector[number % channels];
    return [=](auto at) { return kAlongChannels ? at.load(vector) : Lanes(shared); };
  }

  double count() const { return static_cast<double>(runs * length); }
  float& statistic(int which) const { return statistics[which * groups + number]; }

  auto standardiser() const {
    return [estimate = statistic(0), correction = statistic(1), inverse = statistic(2)](Lanes x) {
      return (x - estimate - correction) * inverse;
    };
  }

  // The moments are taken about the first element. Its squared distance from the mean is at most
  // `count` variances, so a double has bits to spare for the subtraction.
  void normalise() const {
    const float first = data[number * length];
    Doubles sum = 0, squares = 0;
    walk([&](auto at, int64_t start) {
      const Doubles distance = widened(at.padded(at.load(data + start), first)) - first;
      sum = sum + distance;
      squares = multiply_add(distance, distance, squares);
    });
    const double shift = sum_of_lanes(sum) / count();
    const double excess = sum_of_lanes(squares) / count() - shift * shift;
    const double variance = excess < 0 ? 0 : excess;
    statistic(0) = static_cast<float>(first + shift);
    statistic(1) = static_cast<float>(double{first} - statistic(0) + shift);
    statistic(2) = static_cast<float>(1 / __builtin_sqrt(variance + eps));
    statistic(3) = static_cast<float>(variance);

    const auto standardised = standardiser();
    const auto scale = reader(gamma), offset = reader(beta);
    walk([&](auto at, int64_t start) {
      at.store(out + start, standardised(at.load(data + start)) * scale(at) + offset(at));
    });
  }

  void normalise_backward() const {
    const auto standardised = standardiser();
    const auto scale = reader(gamma);
    // One gamma for the whole group is applied last, so that the sums are those of its gradients.
    const auto scaled = [&](auto at, Lanes x) { return kAlongChannels ? x * scale(at) : x; };
    const int64_t partial = kAlongChannels ? number / per_item * length : number;
    Doubles sum = 0, products = 0;
    walk([&](auto at, int64_t start) {
      const Lanes given = at.load(head + start);
      const Lanes product = at.padded(given * standardised(at.load(data + start)), 0);
      sum = sum + widened(scaled(at, given));
      products = products + widened(scaled(at, product));
      if constexpr (kAlongChannels) {
        const bool is_first = number % per_item == 0;
        at.store(of_gamma + partial, is_first ? product : product + at.load(of_gamma + partial));
        at.store(of_beta + partial, is_first ? given : given + at.load(of_beta + partial));
      }
    });
    const double total = sum_of_lanes(sum), moment = sum_of_lanes(products);
    if constexpr (!kAlongChannels)
      of_beta[partial] = float(total), of_gamma[partial] = float(moment);

    const float mean_head = float(total / count()), slope = float(moment / count());
    const float inverse = statistic(2);
    walk([&](auto at, int64_t start) {
      const Lanes centred = scaled(at, at.load(head + start)) - mean_head;
      const Lanes result = (centred - standardised(at.load(data + start)) * slope) * inverse;
      at.store(out + start, kAlongChannels ? result : result * scale(at));
    });
  }

  void rescale() const {
    const auto centre = reader(mean), scale = reader(gamma), offset = reader(beta);
    walk([&](auto at, int64_t start) {
      at.store(out + start, (at.load(data + start) - centre(at)) * scale(at) + offset(at));
    });
  }
};

template <auto kVisit>
[[gnu::flatten]] void for_groups(const NormalisingWork& work, int64_t begin, int64_t end) {
  const auto visit_each = [&](auto group) {
    for (; group.number < end * group.per_item && group.number < group.groups; ++group.number) {
      kVisit(group);
    }
  };
  if (work.is_along_channels) return visit_each(Group<true>{work, begin * work.per_item});
  visit_each(Group<false>{work, begin * work.per_item});
}

constexpr auto kNormalise = [](const auto& group) { group.normalise(); };
constexpr auto kNormaliseBackward = [](const auto& group) { group.normalise_backward(); };
constexpr auto kRescale = [](const auto& group) { group.rescale(); };

}  // namespace
}  // namespace plait::vector
