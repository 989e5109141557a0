import pytest

from ruleshield.cli.main import main


@pytest.fixture
def get_study_error(capsys):
    """Return a function that runs ``ruleshield study``, expects status 1, and returns stderr."""

    def run_failing_study(*arguments):
        with pytest.raises(SystemExit, match="1"):
            main(["study", *map(str, arguments)])
        return capsys.readouterr().err

    return run_failing_study
