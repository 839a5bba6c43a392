import tarfile

import pytest


@pytest.fixture
def unpacked(data, tmp_path):
    """The folder of what a release stored."""

    def unpacked(version):
        with tarfile.open(data / f"stored/{version}.tar.gz") as archive:
            archive.extractall(tmp_path, filter="data")
        return tmp_path

    return unpacked
