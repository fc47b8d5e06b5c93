from email import message_from_bytes, policy

from aiosmtpd.controller import Controller

from dashboard.demo.servers import HOST, free_port


class Mailbox:
    """A real SMTP server. It refuses any address that starts with "nobody" or "unverified"."""

    def __init__(self):
        self.port = free_port()
        self.url = f"smtp://{HOST}:{self.port}"
        self.mails = []
        self.on_recipient = lambda: None
        self._controller = None

    def start(self):
        self._controller = Controller(self, HOST, self.port, server_hostname="localhost")
        self._controller.start()

    def stop(self):
        if self._controller:
            self._controller.stop()
            self._controller = None

    @property
    def subjects(self):
        return [mail["Subject"] for mail in self.mails]

    async def handle_RCPT(self, server, session, envelope, address, options):
        self.on_recipient()
        if address.startswith("nobody"):
            return "550 No such mailbox"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if envelope.rcpt_tos[0].startswith("unverified"):
            return "554 Address is not verified"
        self.mails.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"
