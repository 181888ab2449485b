import pytest
from typer.testing import CliRunner

from tests.support.objects import to_yaml
from xds.cli import application


@pytest.fixture
def zonewise(tmp_path):
    """Runs a command line. Objects after it are written to a file and given as -f."""

    def run(line, *objects):
        arguments = line.split()
        if objects:
            (tmp_path / "objects.yaml").write_text(to_yaml(*objects))
            arguments += ["-f", str(tmp_path / "objects.yaml")]
        return CliRunner().invoke(application(arguments[0]), arguments, catch_exceptions=False)

    return run
