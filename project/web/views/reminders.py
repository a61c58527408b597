from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _

from pipelines.reminders.scheduling import cancel_reminder, pending_reminders, set_reminder
from project.web.forms import ReminderForm
from project.web.views.base import Request, errors_on, page_of, personal, posted


@personal("GET", "POST")
def listing(request: Request) -> HttpResponse:
    form = ReminderForm(posted(request))
    if form.is_valid():
        with errors_on(form):
            set_reminder(user=request.user, **form.cleaned_data)
            messages.success(request, _("The reminder is set."))
            return redirect("web:reminders")
    delivered = request.user.reminders.exclude(delivered_at=None).order_by("-delivered_at", "-pk")
    context = {"form": form, "pending": pending_reminders(user=request.user), "page": page_of(request, delivered)}
    return render(request, "web/reminders.html", context)


@personal("POST")
def cancel(request: Request, reminder_id: int) -> HttpResponse:
    cancel_reminder(user=request.user, reminder_id=reminder_id)
    messages.success(request, _("The reminder is cancelled."))
    return redirect("web:reminders")
