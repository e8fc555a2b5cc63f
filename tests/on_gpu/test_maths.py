"""The tests of optimisers and samplers again, with their arrays on a GPU."""

from ops.library.nn.test_optimisers import *
from ops.library.random.test_distributions import (  # noqa: F401
    test_bad_parameters_are_refused_as_numbers_and_give_nan_in_arrays,
    test_multinomial_follows_weights_that_need_not_sum_to_one,
    test_multinomial_stays_in_range_for_hostile_rows,
    test_shuffle_moves_whole_rows_and_may_work_in_place,
)
