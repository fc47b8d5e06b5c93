import pytest
from django.test import Client

from dashboard.accounts import users
from dashboard.accounts.roles import ROLES
from tests.support.product import PASSWORD


@pytest.fixture
def team(transactional_db):
    """A client for each role, logged in as a user of that name, and one for "anyone"."""
    clients = {"anyone": Client()}
    for name, role in ROLES.items():
        client = clients[name] = Client()
        client.user = users.add("tester", name, role, PASSWORD, f"{name}@example.com")
        client.force_login(client.user)
    return clients
