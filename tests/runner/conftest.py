import shutil

import pytest

from tests import support


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory):
    """The tiny run, finished. Only to be read."""
    return support.run(tmp_path_factory.mktemp("undisturbed")).path


@pytest.fixture
def finished(undisturbed, tmp_path):
    return shutil.copytree(undisturbed, tmp_path / "finished")
