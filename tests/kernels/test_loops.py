from covary.kernels.kalman import series
from covary.kernels.loops import Loops


def test_small_jobs_are_plain_until_they_add_up():
    from covary.kernels.kalman import compiled

    loops = Loops(series, patience=10)
    assert [loops.choose(4) for _ in range(4)] == [series, series, compiled, compiled]
    assert (loops.worth(4), loops.worth(10)) == (series, compiled)
