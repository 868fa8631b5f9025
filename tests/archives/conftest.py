import os
import socket
import threading

import pytest
from click.testing import CliRunner

from astrosplit.archives import connection
from astrosplit.cli import app
from tests.archives.simulated import Archives
from tests.conftest import Run


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    """Fails a test before it looks up, or connects to, any other host."""

    def guarded(function, host_of):
        def call(*arguments, **options):
            if host_of(arguments) != "127.0.0.1":
                pytest.fail(f"{host_of(arguments)} is not the loopback server")
            return function(*arguments, **options)

        return call

    monkeypatch.setattr(socket, "getaddrinfo", guarded(socket.getaddrinfo, lambda a: a[0]))
    monkeypatch.setattr(socket.socket, "connect", guarded(socket.socket.connect, lambda a: a[1][0]))
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def brisk(monkeypatch):
    monkeypatch.setattr(connection, "REQUEST_INTERVAL_S", 0)
    monkeypatch.setattr(connection, "BACKOFF_S", 0.01)


@pytest.fixture
def paced_server(loopback_only):
    with Archives() as archives:
        threading.Thread(target=archives.serve_forever, args=[0.005], daemon=True).start()
        yield archives
        archives.released.set()
        archives.shutdown()


@pytest.fixture
def server(paced_server, brisk):
    return paced_server


@pytest.fixture
def ask(server, tmp_path):
    """Runs `resolve`, or a `fetch`, against the loopback server."""
    folder = tmp_path / "saved"
    folder.mkdir()

    def run(command, *arguments, out="table.fits"):
        words = [*["fetch"] * (command != "resolve"), command]
        words += [f"{server.url}/tap"] if command == "tap" else ["--server", server.url]
        words += [*map(str, arguments), "--out", str(folder / out)]
        before = set(folder.iterdir())
        result = CliRunner().invoke(app, words, catch_exceptions=False)
        assert result.exit_code == 0 or set(folder.iterdir()) == before
        return Run(result.exit_code, result.stdout, result.stderr, folder / out)

    return run
