"""The command, in this process."""

import signal

import pytest

from tensorgen_server.cli.main import main


@pytest.fixture
def tensorgen(capsys, tmp_path, monkeypatch):
    """Runs a command line in this process: (status, stdout, stderr)."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setenv("GRPC_VERBOSITY", "NONE")

    def command(*words):
        try:
            status = main(list(map(str, words)))
        except SystemExit as exit_:
            status = exit_.code
        return status, *capsys.readouterr()

    return command
