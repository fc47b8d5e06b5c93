from collections.abc import Sequence

from django.core.mail import EmailMessage
from django.core.mail.backends.base import BaseEmailBackend


class SubjectPrinter(BaseEmailBackend):
    """The demo mails nobody."""

    def send_messages(self, email_messages: Sequence[EmailMessage]) -> int:
        for message in email_messages:
            print(f"Would mail: {message.subject}", flush=True)
        return len(email_messages)
