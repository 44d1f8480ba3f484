from threadpoolctl import threadpool_info, threadpool_limits

from covary.kernels.blas import one_blas_thread


def most_threads():
    return max(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")


def test_the_limit_lasts_until_the_last_caller_leaves():
    first, second = one_blas_thread(), one_blas_thread()
    with threadpool_limits(2):
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert most_threads() == 1
        second.__exit__(None, None, None)
        assert most_threads() == 2
