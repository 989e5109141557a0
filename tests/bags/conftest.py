"""Fixtures for the tests of the ``bag`` commands."""

import pytest
from helpers.bag_samples import BagCommandRunner, SyntheticDrive, write_bag


@pytest.fixture
def cli(capfd):
    return BagCommandRunner(capfd)


@pytest.fixture(scope="session")
def drive_bag(tmp_path_factory):
    """An MCAP bag of one lap of ``SyntheticDrive``. Tests must not modify it."""
    path = tmp_path_factory.mktemp("bags") / "drive"
    return write_bag(path, SyntheticDrive().generate_messages())
