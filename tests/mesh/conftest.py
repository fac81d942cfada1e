import pytest

from cli.conftest import authority, toolgate  # noqa: F401 (fixtures)
from mesh import network
from mesh.registry import Image


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    return Image(tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="session")
def bridge():
    network.create_bridge()


@pytest.fixture(scope="module")
def cluster(request, bridge, image, tmp_path_factory):
    """The test module's `SITE`."""
    with request.module.SITE(tmp_path_factory.mktemp("cluster"), image) as site:
        yield site


@pytest.fixture
def site(cluster):
    """The cluster as it started, whatever the last test did to it."""
    cluster.restore()
    return cluster
