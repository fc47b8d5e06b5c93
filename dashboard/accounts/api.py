"""Users, tokens and the audit log."""

from typing import Annotated, Any

from django.contrib.auth import models as auth
from django.core.exceptions import ValidationError
from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from ninja import Query, Router
from ninja.errors import HttpError
from pydantic import BaseModel, Field

from dashboard.accounts import audit, logins, models, roles, tokens, users
from dashboard.api.access import ADMIN, VIEWER, actor, caller, require
from dashboard.api.errors import blaming
from dashboard.api.shapes import (
    ANY_CASE,
    Id,
    Input,
    Items,
    Moment,
    Paging,
    PathId,
    Search,
    Time,
    attributes,
    one_of,
    times,
)

router = Router(tags=["Accounts"], auth=ADMIN)

Role = Annotated[str, one_of(roles.ROLES), ANY_CASE]


class User(BaseModel):
    id: int
    name: str
    role: Role
    email: str
    active: bool


class NewUser(Input):
    name: str
    role: Role
    password: str
    email: str = ""


class UserChange(Input):
    role: Role | None = None
    password: str | None = None
    email: str | None = None
    active: bool | None = None


class NewPassword(Input):
    old_password: str = Field(max_length=users.MAX_PASSWORD)
    password: str


class Token(BaseModel):
    id: int
    user_id: int
    name: str
    created_at: Time
    used_at: Time | None = Field(description="To within an hour.")


class TokenShownOnce(Token):
    token: str


class Owner(Input):
    user_id: Id | None = Field(None, description="By default, the caller. Anyone else needs the admin role.")


class NewToken(Owner):
    name: str = ""


class TokenFilter(Owner, Paging):
    pass


class AuditEntry(BaseModel):
    id: int
    at: Time
    actor: str
    action: str
    subject: str
    detail: dict[str, Any]


class AuditFilter(Paging):
    q: Search = Field("", description="Words of the actor, the action or the subject.")
    actor: Search = ""
    kind: Annotated[str, one_of(["", *audit.KINDS]), ANY_CASE] = ""
    after: Moment | None = None
    before: Moment | None = None


def _user(user: auth.User) -> dict[str, Any]:
    role = roles.assigned(user).label
    return {"id": user.pk, "name": user.username, "role": role, "email": user.email, "active": user.is_active}


def _token(token: models.Token) -> dict[str, Any]:
    return attributes(token, "id", "user_id", "name") | times(token, "created_at", "used_at")


def _owner(request: HttpRequest, user_id: int | None) -> auth.User:
    if user_id in (None, (user := caller(request)).pk):
        return user
    require(user, roles.Role.ADMIN)
    with blaming("user_id"):
        return get_object_or_404(auth.User, pk=user_id)


@router.get("/me", response=User, auth=VIEWER)
def get_own_user(request: HttpRequest) -> Any:
    return _user(caller(request))


@router.post("/me/password", response={204: None}, auth=VIEWER)
def change_own_password(request: HttpRequest, body: NewPassword) -> None:
    """Ends the user's sessions, but not their tokens. Wrong guesses are throttled, as at the login."""
    try:
        user = logins.verify(request, actor(request), body.old_password)
    except logins.Throttled as error:
        raise HttpError(429, str(error.message)) from None
    if not user:
        raise ValidationError({"old_password": "That is not the present password."})
    users.change(user.username, user, password=body.password)


@router.get("/tokens", response=Items[Token], auth=VIEWER)
def list_tokens(request: HttpRequest, asked: Query[TokenFilter]) -> Any:
    return asked.of(models.Token.objects.filter(user=_owner(request, asked.user_id)).order_by("id"), _token)


@router.post("/tokens", response={201: TokenShownOnce}, auth=VIEWER)
def create_token(request: HttpRequest, body: NewToken) -> Any:
    """It is never shown again."""
    secret = tokens.create(actor(request), _owner(request, body.user_id), body.name)
    return _token(models.Token.objects.get(digest=tokens.digest(secret))) | {"token": secret}


@router.delete("/tokens/{token_id}", response={204: None}, auth=VIEWER)
def revoke_token(request: HttpRequest, token_id: PathId) -> None:
    """Another user's needs the admin role."""
    token = get_object_or_404(models.Token, pk=token_id)
    _owner(request, token.user_id)
    tokens.revoke(actor(request), token)


@router.get("/users", response=Items[User])
def list_users(request: HttpRequest, paging: Query[Paging]) -> Any:
    return paging.of(auth.User.objects.order_by("username"), _user)


@router.post("/users", response={201: User})
def add_user(request: HttpRequest, body: NewUser) -> Any:
    return _user(users.add(actor(request), body.name, roles.ROLES[body.role], body.password, body.email))


@router.get("/users/{user_id}", response=User)
def get_user(request: HttpRequest, user_id: PathId) -> Any:
    return _user(get_object_or_404(auth.User, pk=user_id))


@router.patch("/users/{user_id}", response=User)
def change_user(request: HttpRequest, user_id: PathId, body: UserChange) -> Any:
    """Only the fields that are given. The last admin stays one."""
    changes: dict[str, Any] = body.model_dump() | {"role": roles.ROLES.get(body.role or "")}
    return _user(users.change(actor(request), get_object_or_404(auth.User, pk=user_id), **changes))


@router.delete("/users/{user_id}", response={204: None})
def remove_user(request: HttpRequest, user_id: PathId) -> None:
    users.remove(actor(request), get_object_or_404(auth.User, pk=user_id))


@router.get("/audit", response=Items[AuditEntry])
def list_audit_entries(request: HttpRequest, asked: Query[AuditFilter]) -> Any:
    """Newest first."""
    found = audit.entries(**asked.model_dump(exclude={"limit", "offset"}))
    return asked.of(found, lambda entry: attributes(entry, *AuditEntry.model_fields) | times(entry, "at"))
