from django.contrib.auth.forms import UserCreationForm
from django.contrib.auth.models import User

from dashboard.accounts.audit import audit


class AdminForm(UserCreationForm):  # type: ignore[type-arg]
    class Meta:
        model = User
        fields = ("username", "email")
        labels = {"username": "User name", "email": "Email"}
        help_texts = {"username": "", "email": "Alerts go here, unless a rule names its own recipients."}

    def __init__(self, data: dict[str, str] | None = None) -> None:
        super().__init__(data)
        self.fields["password1"].help_text = "At least 8 characters."
        self.fields["password2"].label, self.fields["password2"].help_text = "Password again", ""

    def create(self, actor: str) -> User:
        self.instance.is_superuser = True
        user: User = self.save()
        audit(actor, "user added", user.username, role="admin")
        return user
