import json
from types import SimpleNamespace

import pytest

from restrap.cli import main


@pytest.fixture
def command(capsys, tmp_path):
    """Runs `restrap`. An argument that is a dict stands for a file that holds it."""

    def word(argument):
        if isinstance(argument, dict):
            (tmp_path / "spec.json").write_text(json.dumps(argument))
            return str(tmp_path / "spec.json")
        return str(argument)

    def run(*arguments):
        code = main([word(each) for each in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=code, out=out, err=err)

    return run
