"""For tests that need a cluster. test/pythonsdk starts them, and gives them two kubeconfigs.

KUBECONFIG has the role edit in one namespace, and is all that the client gets. ADMIN_KUBECONFIG is for playing the
rest of the cluster.
"""

import pytest

import trainyard
from around import Relay, kubectl


@pytest.fixture
def client():
    yield trainyard.TrainerClient()
    kubectl("delete", "trainjobs,trainingruntimes", "--all", "--wait=false")


@pytest.fixture
def relay():
    relay = Relay()
    yield relay
    relay.close()
