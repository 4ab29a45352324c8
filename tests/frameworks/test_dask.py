"""gpud's callables, constants and exceptions on a local cluster of processes."""

import os

import dask.array as da
import gpud
import numpy as np
import pytest
from distributed import Client, LocalCluster


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dask")
    with (
        gpud.serve(cuda_driver=folder / "no-driver.so"),
        LocalCluster(
            n_workers=2,
            threads_per_worker=2,
            processes=True,
            host="127.0.0.1",
            scheduler_port=0,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            local_directory=folder,
        ) as processes,
        Client(processes) as client,
    ):
        yield client


@pytest.mark.parametrize("on", ["local", "daemon"])
def test_blocks(cluster, on):
    x = np.linspace(-3, 3, 1000).reshape(10, 100)
    y = da.from_array(x, chunks=(2, 100)).map_blocks(gpud.gelu, approximate=False, on=on)
    np.testing.assert_array_equal(y.compute(), gpud.gelu(x, approximate=False))


def test_workers_use_the_private_daemon(cluster):
    def look():
        return os.getpid(), gpud.status()["pid"]

    workers, daemons = zip(*cluster.run(look).values(), strict=True)
    assert len({*workers, os.getpid()}) == 3 and set(daemons) == {gpud.status()["pid"]}


def test_constants(cluster):
    def is_constant(array):
        with pytest.raises(ValueError, match="WRITEABLE"):
            array.flags.writeable = True
        return type(array)

    random = np.random.default_rng(0)
    points = gpud.constant(random.uniform(-3, 3, (5000, 2)))
    grids = list(random.normal(size=(3, 8, 8)).astype(complex))
    assert cluster.submit(is_constant, points).result() is type(points)
    for given in (points, cluster.scatter(points, broadcast=True)):
        results = cluster.gather(cluster.map(gpud.nufft, grids, points=given, on="daemon"))
        np.testing.assert_array_equal(results, [gpud.nufft(grid, points) for grid in grids])


def test_chains_and_exceptions(cluster):
    chain = gpud.Chain(on="daemon")
    value = chain.gelu(chain.gelu(np.full(3, 50.0)))
    assert cluster.submit(lambda: chain.run(value)).result().tolist() == [50] * 3
    with pytest.raises(gpud.InvalidError, match="int64"):
        cluster.submit(gpud.run, "gelu", 1).result()


@pytest.mark.parametrize("on", ["local", "daemon"])
def test_functions(cluster, on):
    scale = np.linspace(1, 2, 100)

    def centred(rows):
        return gpud.gelu((rows - rows.mean(axis=1, keepdims=True)) * scale)

    x = np.linspace(-3, 3, 1000).reshape(10, 100)
    y = da.from_array(x, chunks=(2, 100)).map_blocks(gpud.function(centred, on=on, strict=True))
    np.testing.assert_allclose(y.compute(), centred(x), atol=1e-12)
