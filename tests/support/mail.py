"""A real SMTP server on loopback."""

from email import message_from_bytes, policy

from aiosmtpd.controller import Controller

from tests.support.processes import free_port


class MailServer:
    def __init__(self):
        self.port, self.received = free_port(), []
        self.url = f"smtp://127.0.0.1:{self.port}"

    def __enter__(self):
        self.controller = Controller(self, "127.0.0.1", self.port, server_hostname="localhost", ready_timeout=60)
        self.controller.start()
        return self

    def __exit__(self, *_):
        self.controller.stop()

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        self.received.append((envelope.rcpt_tos, message_from_bytes(envelope.content, policy=policy.default)))
        return "250 OK"
