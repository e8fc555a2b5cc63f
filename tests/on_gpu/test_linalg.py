"""On a GPU the factorisations must fail as the CPU's kernels do."""

from ops.library.linalg.test_linalg import (  # noqa: F401
    test_a_bad_matrix_is_a_late_failure_that_leaves_out_alone,
    test_determinants_of_a_singular_matrix,
    test_large_matrices_agree_with_numpy,
    test_potrf_reads_one_triangle,
    test_the_gradient_of_potrf_is_right_for_symmetric_changes,
)
