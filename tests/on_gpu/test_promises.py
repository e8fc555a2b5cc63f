"""The engine's promise tests again, with their arrays on a GPU."""

from engine import (
    test_backlog,
    test_closures,
    test_debug,
    test_exit,
    test_failures,
    test_interrupts,
    test_modes,
    test_order,
)

HOST_ONLY = {
    # About workers, BLAS and the host's pool.
    "test_a_large_operator_is_shared_out_and_a_small_one_runs_inline",
    "test_an_array_is_wholly_free_as_soon_as_its_write_is_seen_to_be_over",
    "test_kernels_run_while_another_thread_keeps_the_gil",
    "test_an_operator_written_in_python_runs_behind_a_gate_with_no_waiter",
    "test_a_waiter_that_is_helping_stops_long_before_the_work_does",
    "test_ready_kernels_start_oldest_first_in_whatever_order_they_became_ready",
    "test_an_idle_engine_has_every_thread_asleep",
    "test_our_blas_is_private_and_starts_no_threads",
    "test_the_pool_reuses_blocks_and_keeps_only_so_many",
    "test_the_main_thread_runs_nothing_long_that_would_delay_ctrl_c",
    # They fork, which CUDA does not survive.
    "test_closures_and_callbacks_queued_at_exit_can_use_executors",
    "test_an_interrupt_at_any_point_of_starting_a_thread_leaves_a_thread_that_works",
    # CuPy has no read-only arrays and no memoryview.
    "test_a_read_view_cannot_be_written",
    "test_a_result_that_shares_memory_is_copied",
    # What follows a GPU closure waits for its work on the device, and not for its Future.
    "test_a_host_closure_has_finished_before_a_sync_call_that_follows_it",
    # Sized for the host's lighter tasks. tests/engine/gpu has the GPU's form of each.
    "test_long_queues_do_not_recurse",
    "test_a_loop_that_keeps_failing_stays_bounded",
    # A simulated GPU's memory would count as the host's. tests/engine/gpu has the GPU's form.
    "test_peak_memory_of_a_loop_that_never_waits",
}

for module in (
    test_order,
    test_closures,
    test_debug,
    test_failures,
    test_backlog,
    test_modes,
    test_exit,
    test_interrupts,
):
    for name, value in vars(module).items():
        if name.startswith("test_") and name not in HOST_ONLY:
            assert name not in globals()
            globals()[name] = value
