from collections.abc import Sequence
from textwrap import indent

from django.core.mail import EmailMessage
from django.core.mail.backends.base import BaseEmailBackend


class Printer(BaseEmailBackend):
    """The demo mails nobody."""

    def send_messages(self, email_messages: Sequence[EmailMessage]) -> int:
        for message in email_messages:
            print(f"Would mail: {message.subject}\n\n{indent(str(message.body).strip(), '  ')}\n", flush=True)
        return len(email_messages)
