import pytest

from tests.support.alerting import tell


@pytest.fixture
def watched(lists, watch, mailbox, admin):
    return watch(lists, "shop")


@pytest.fixture
def tick(watched):
    def sample_and_tell(**options):
        queues = watched.sample()
        tell(**options)
        return queues

    return sample_and_tell
