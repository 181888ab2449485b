import pytest

from e2e.docker import IMAGE, build_image


@pytest.fixture(scope="session")
def image():
    build_image()
    return IMAGE
