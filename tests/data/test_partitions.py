"""Dask gives what one process gives, on threads and on a real cluster."""

import itertools
import os
import signal
import socket

import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import polars as pl
import pytest

import covary as cv
from covary.cli import main
from covary.data import partitions


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    values = 1e3 + rng.normal(size=(2000, 1)) + rng.normal(size=(2000, 3))
    values[rng.random(values.shape) < 0.15] = np.nan
    values[7] = [990, 1010, 1000]
    frame = pd.DataFrame(values, columns=list("abc"), index=range(10, 2010))
    return frame.assign(w=rng.integers(1, 4, 2000), kind="x")


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def assert_same_fit(ours, theirs):
    assert (ours.names, ours.n) == (theirs.names, theirs.n)
    mine, other = ours.gaussian, theirs.gaussian
    np.testing.assert_allclose((mine.mean - other.mean) / other.sd, 0, atol=1e-8)
    np.testing.assert_allclose((mine.cov - other.cov) / np.outer(other.sd, other.sd), 0, atol=1e-8)


@pytest.mark.parametrize("options", [{"weights": "w"}, {"columns": ["c", "a"], "robust": True}])
def test_fit_a_dataframe_with_empty_partitions(frame, options):
    lazy = dd.from_pandas(frame, npartitions=10)
    kept = lazy[lazy.index.to_series() > 300]
    assert_same_fit(cv.fit(kept, **options), cv.fit(frame.loc[301:], **options))


def test_dataframe_results_stay_lazy(frame):
    frame = frame.assign(w=frame.w.astype("Int64").mask(frame.index == 2000))
    model, lazy = cv.fit(frame), dd.from_pandas(frame, npartitions=3)
    for method in lambda table: model.impute(table, 0.9), model.outliers:
        result = method(lazy)
        assert isinstance(result, dd.DataFrame)
        computed = result.compute()
        assert computed.dtypes.equals(result.dtypes)
        pd.testing.assert_frame_equal(computed, method(frame), check_dtype=False)


def test_arrays(frame):
    matrix, weights = frame[list("abc")].to_numpy(), frame.w.to_numpy()
    lazy = da.from_array(matrix, chunks=(700, 2))
    assert_same_fit(cv.fit(lazy, weights=weights), model := cv.fit(matrix, weights=weights))
    assert isinstance(model.impute(lazy), da.Array)
    np.testing.assert_allclose(model.impute(lazy), model.impute(matrix))
    np.testing.assert_allclose(model.impute(lazy, 0.9), model.impute(matrix, 0.9))
    np.testing.assert_allclose(model.outliers(lazy)["distance"], model.outliers(matrix)["distance"])
    with pytest.raises(cv.CovaryError, match=r"shape \(2000,\)"):
        cv.fit(lazy[:, 0])


@pytest.mark.xdist_group("cluster")
class TestOnACluster:
    def test_the_commands(self, frame, client, tmp_path, monkeypatch):
        monkeypatch.setattr(signal, "signal", lambda *_: None)
        dd.from_pandas(frame, npartitions=3).to_parquet(tmp_path / "in", write_index=False)
        model = cv.fit(frame)
        for command, output in ("fit", "m.json"), ("impute", "out"), ("outliers", "o.parquet"):
            arguments = [command, str(tmp_path / "in"), "-o", str(tmp_path / output)]
            with pytest.raises(SystemExit) as stop:
                main([*arguments, "--scheduler", client.scheduler.address])
            assert not stop.value.code
        assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
        assert_same_fit(cv.load(tmp_path / "m.json"), model)
        np.testing.assert_allclose(pl.read_parquet(tmp_path / "out")["a"], model.impute(frame).a)
        assert pl.read_parquet(tmp_path / "o.parquet")["outlier"][7]

    def test_a_worker_is_killed_part_way(self, frame, client, monkeypatch):
        victim, process = next(iter(client.run(os.getpid).items()))
        reduce, passes = partitions.Partitions.reduce, itertools.count()

        def reduce_and_kill(source, work):
            if next(passes) == 2:
                assert client.has_what()[victim]
                os.kill(process, signal.SIGKILL)
            return reduce(source, work)

        monkeypatch.setattr(partitions.Partitions, "reduce", reduce_and_kill)
        with client.as_current():
            assert_same_fit(cv.fit(dd.from_pandas(frame, npartitions=4)), cv.fit(frame))
        assert next(passes) > 3


def test_an_address_with_no_scheduler(monkeypatch):
    monkeypatch.setattr(partitions, "CONNECT_SECONDS", 0.2)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # held, but not listening
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        with pytest.raises(cv.CovaryError, match="dask scheduler"), partitions.connect(address):
            pass
