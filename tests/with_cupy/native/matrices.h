// Column-major factorisations in plain loops, for the stand-ins for cuSOLVER and cuBLAS.
//
// Where NVIDIA's documents leave the behaviour open, these do what is least convenient: a NaN
// counts as a bad pivot, and elimination divides by a pivot of zero.
#pragma once

#include <cmath>
#include <utility>
#include <vector>

#include "engine/gpu/simulator/native/simulator.h"

namespace stand_in {

using plait::gpu::kNotTransposed;
using plait::gpu::simulator::Touch;
using Touches = std::vector<Touch>;

inline constexpr int kLower = 0, kLeft = 0, kNonUnit = 0;

template <class T>
Touch touch(const T* first, long count, bool writes) {
  return {reinterpret_cast<plait::gpu::Address>(first), count * sizeof(T), writes};
}

template <class T>
struct Matrix {
  T* first;
  long rows, columns, down, along;

  T& operator()(long row, long column) const { return first[row * down + column * along]; }
  Matrix transposed() const { return {first, columns, rows, along, down}; }
  Touch touched(bool writes) const {
    return touch(first, (rows - 1) * down + (columns - 1) * along + 1, writes);
  }
};

template <class T>
Matrix<T> matrix(T* first, int rows, int columns, int leading) {
  return {first, rows, columns, 1, leading};
}

// Returns 0, or the order of the minor at which it stopped. The other triangle is spoilt.
template <class T>
int cholesky(Matrix<T> a, int triangle) {
  if (triangle != kLower) a = a.transposed();
  for (long j = 0; j < a.rows; ++j) {
    for (long i = j; i < a.rows; ++i) {
      for (long k = 0; k < j; ++k) a(i, j) -= a(i, k) * a(j, k);
    }
    if (!(a(j, j) > 0)) return j + 1;
    a(j, j) = std::sqrt(a(j, j));
    for (long i = j + 1; i < a.rows; ++i) a(i, j) /= a(j, j), a(j, i) = -7;
  }
  return 0;
}

// Returns 0, or the number of the first bad pivot.
template <class T>
int factorise(Matrix<T> a, int* pivots) {
  int info = 0;
  for (long j = 0; j < a.rows; ++j) {
    long best = j;
    for (long i = j; i < a.rows; ++i) {
      if (std::abs(a(i, j)) > std::abs(a(best, j))) best = i;
    }
    pivots[j] = best + 1;
    for (long k = 0; k < a.rows; ++k) std::swap(a(j, k), a(best, k));
    if (info == 0 && !(std::abs(a(j, j)) > 0)) info = j + 1;
    for (long i = j + 1; i < a.rows; ++i) a(i, j) /= a(j, j);
    for (long k = j + 1; k < a.rows; ++k) {
      for (long i = j + 1; i < a.rows; ++i) a(i, k) -= a(i, j) * a(j, k);
    }
  }
  return info;
}

// Replaces `b` by the `x` for which a triangle of `a`, times `x`, is `b`.
template <class T>
void substitute(Matrix<T> a, bool is_lower, bool has_unit_diagonal, Matrix<T> b) {
  const long n = a.rows;
  for (long column = 0; column < b.columns; ++column) {
    for (long step = 0; step < n; ++step) {
      const long j = is_lower ? step : n - 1 - step;
      if (!has_unit_diagonal) b(j, column) /= a(j, j);
      for (long i = is_lower ? j + 1 : 0; i < (is_lower ? n : j); ++i) {
        b(i, column) -= a(i, j) * b(j, column);
      }
    }
  }
}

// The same for the whole of a matrix, given what `factorise` made of it.
template <class T>
void solve(Matrix<T> lu, const int* pivots, Matrix<T> b) {
  for (long j = 0; j < lu.rows; ++j) {
    for (long k = 0; k < b.columns; ++k) std::swap(b(j, k), b(pivots[j] - 1, k));
  }
  substitute(lu, true, true, b);
  substitute(lu, false, false, b);
}

}  // namespace stand_in
