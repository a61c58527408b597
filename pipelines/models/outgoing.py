"""What is sent about a run, apart from webhooks. Each is written when it is sent, so its row holds no text."""

from django.contrib.auth.models import User
from django.db import models

from memory.jobs.outgoing import Outgoing
from pipelines.models.runs import Approval, Run


class ApprovalMail(Outgoing):
    """The e-mail that asks one person to decide."""

    performer = "pipelines.runs.approvals.send_mail_to_approver"

    approval = models.ForeignKey(Approval, models.CASCADE, related_name="mails")
    user = models.ForeignKey(User, models.CASCADE, related_name="+")

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.log_name


class TraceExport(Outgoing):
    """The OpenTelemetry spans of a run that has ended. One that is retried ends again, and has another."""

    performer = "pipelines.runs.telemetry.export"
    # It reads a whole journal into memory.
    may_kill_workers = True

    run = models.ForeignKey(Run, models.CASCADE, related_name="trace_exports")

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.log_name
