"""Who is asking, and whether their role is enough."""

from django.contrib.auth.models import User
from django.http import HttpRequest
from ninja.errors import AuthenticationError, AuthorizationError
from ninja.security import HttpBearer

from dashboard.accounts import tokens
from dashboard.accounts.roles import Role, assigned

NO_TOKEN = "Send a valid token, as `Authorization: Bearer TOKEN`. `queuewatch token create USER` makes one."


class Token(HttpBearer):
    """Never a cookie, so no other site can have a browser call the API."""

    def __init__(self, role: Role) -> None:
        super().__init__()
        self.role = role

    def __call__(self, request: HttpRequest) -> User:
        user: User | None = super().__call__(request)
        if not user:
            raise AuthenticationError(message=NO_TOKEN)
        require(user, self.role)
        request.user = user
        return user

    def authenticate(self, request: HttpRequest, token: str) -> User | None:
        return tokens.user_of(token)


VIEWER, OPERATOR, ADMIN = map(Token, Role)


def require(user: User, role: Role) -> None:
    if (own := assigned(user)) < role:
        raise AuthorizationError(
            message=f"This needs the {role.label} role, and {user.username} has the {own.label} role."
        )


def caller(request: HttpRequest) -> User:
    assert isinstance(request.user, User)
    return request.user


def actor(request: HttpRequest) -> str:
    return caller(request).username
