// What is left to do after cuSOLVER, on contiguous stacks of square matrices.
namespace factorising {

template <class T>
KERNEL clear_above_diagonal(T* matrices, int64 side, int64 elements) {
  for (int64 i = first_item(); i < elements; i += item_step()) {
    if (i % side > i / side % side) matrices[i] = 0;
  }
}

// The diagonal of each LU factorisation, with a change of sign for each swap of rows.
//
// The libraries do not say what follows a pivot of zero, and it may be the NaN of 0 / 0. So those
// factors are 1, unless `largest` shows that the matrix had a NaN of its own.
template <class T>
KERNEL signed_pivots(const T* matrices, const int* pivots, const int* info, const T* largest,
                     int64 side, int64 rows, double* factors) {
  for (int64 i = first_item(); i < rows; i += item_step()) {
    const int64 matrix = i / side, row = i % side;
    const int zero_at = info[matrix] - 1;
    double factor = matrices[i * side + row];
    if (pivots[i] != row + 1) factor = -factor;
    if (zero_at >= 0 && row >= zero_at) factor = row == zero_at ? 0 : 1;
    const T most = largest[matrix];
    factors[i] = most != most ? most : factor;
  }
}

}  // namespace factorising
