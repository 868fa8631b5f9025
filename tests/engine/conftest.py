import pytest


@pytest.fixture(scope="module")
def client():
    """Two worker processes, on loopback. Even idle ones take time, so they do not stay."""
    import dask
    from distributed import Client, LocalCluster

    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set({"distributed.worker.profile.enabled": False}),
        dask.config.set({"distributed.comm.timeouts.connect": "8s"}),  # to a killed worker
        LocalCluster(host="127.0.0.1", silence_logs=50, **options) as cluster,
        Client(cluster, set_as_default=False) as connected,
    ):
        yield connected
