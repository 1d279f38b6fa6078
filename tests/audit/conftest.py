import signal

import pytest

from warpvet import cli


@pytest.fixture
def warpvet(tmp_path, monkeypatch, capfd):
    """The command line in this process, which keeps the workers' parent warm between tests."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *handler: None)

    def main(*arguments):
        try:
            code = cli.main(list(map(str, arguments)))
        except SystemExit as stop:
            code = stop.code
        return code, *capfd.readouterr()

    return main
