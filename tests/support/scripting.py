"""The API as a script calls it."""

import json

from django.test import Client

from dashboard.accounts import tokens, users
from dashboard.accounts.roles import ROLES
from tests.support.product import PASSWORD


class Script:
    """Each call asserts its status, which is by default any success, and gives the answer."""

    def __init__(self, role, name=None):
        self.user = users.add("tester", name or role, ROLES[role], PASSWORD, f"{name or role}@example.com")
        self.token = tokens.create("tester", self.user)
        self.client = Client(enforce_csrf_checks=True, headers={"Authorization": f"Bearer {self.token}"})

    def send(self, method, path, body=None, /, **query):
        data = b"" if body is None else body if isinstance(body, bytes) else json.dumps(body)
        return self.client.generic(method, f"/api/v1{path}", data, "application/json", query_params=query)

    def call(self, method, path, body=None, status=None, **query):
        reply = self.send(method, path, body, **query)
        assert reply.status_code == status if status else reply.status_code < 300, reply.text
        return reply if reply.streaming else reply.json() if reply.content else None

    def get(self, path, **query):
        return self.call("GET", path, **query)

    def items(self, path, **query):
        return self.get(path, **query)["items"]

    def post(self, path, **body):
        return self.call("POST", path, body or None)

    def refused(self, method, path, body=None, status=422, **query):
        """Each field at fault, and why."""
        return {each["field"]: each["message"] for each in self.call(method, path, body, status, **query)["errors"]}
