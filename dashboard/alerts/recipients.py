import re

from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.core.validators import validate_email

from dashboard.accounts.roles import Role, role_of

MAX_RECIPIENTS = 100


def parse(text: str) -> list[str]:
    """Addresses parted by commas, semicolons or white space, perhaps pasted as `Name <address>`."""
    addresses = []
    for part in re.split(r"[,;\n]", re.sub(r'"[^"]*"', "", text)):
        bracketed = re.findall(r"<([^<>]*)>", part)
        bare = re.sub(r"<[^<>]*>", " ", part).split()
        addresses += [*bracketed, *(word for word in bare if "@" in word or not bracketed)]
    for address in addresses:
        try:
            validate_email(address)
        except ValidationError:
            raise ValueError(f"“{address}” is not an email address.") from None
    if len(addresses) > MAX_RECIPIENTS:
        raise ValueError(f"There can be at most {MAX_RECIPIENTS} recipients.")
    return list({address.lower(): address for address in addresses}.values())


def default() -> list[str]:
    admins = User.objects.filter(is_superuser=True, is_active=True).exclude(email="")
    return parse(settings.ALERT_TO) or sorted(set(admins.values_list("email", flat=True)))


def may_see_causes(address: str) -> bool:
    """A user's mail follows their role. An address that is no user's has only the word of the admin who gave it."""
    roles = [role_of(user) or 0 for user in User.objects.filter(email__iexact=address)]
    return max(roles, default=Role.OPERATOR) >= Role.OPERATOR
