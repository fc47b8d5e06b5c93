"""Who may do what. An admin is one of Django's superusers, an operator is staff, and any other user is a viewer."""

from enum import IntEnum

from django.contrib.auth.models import AbstractBaseUser, AnonymousUser, User


class Role(IntEnum):
    """Each may do all that the lower ones may."""

    VIEWER = 1
    OPERATOR = 2
    ADMIN = 3

    @property
    def label(self) -> str:
        return self.name.lower()


ROLES = {role.label: role for role in Role}


def role_of(user: AbstractBaseUser | AnonymousUser) -> Role | None:
    """None for someone who is not logged in, or is deactivated."""
    if not (isinstance(user, User) and user.is_active):
        return None
    return assigned(user)


def assigned(user: User) -> Role:
    """The role that a user has while active."""
    return Role.ADMIN if user.is_superuser else Role.OPERATOR if user.is_staff else Role.VIEWER


def assign(user: User, role: Role) -> None:
    user.is_superuser, user.is_staff = role >= Role.ADMIN, role >= Role.OPERATOR


def abilities(role: Role | None) -> dict[str, bool]:
    """For templates, which show only what the role can use."""
    return {"can_operate": (role or 0) >= Role.OPERATOR, "can_manage": (role or 0) >= Role.ADMIN}
