from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.utils.translation import gettext as _

from pipelines.reminders.delivery import gets_email
from pipelines.reminders.schedule import cancel_reminder, mark_read, pending_reminders, set_reminder, zone_of
from project.web.forms import ReminderForm
from project.web.views.base import PersonalRequest, errors_on, is_visit, page_of, personal, posted, previous_page


@personal("GET", "POST")
def listing(request: PersonalRequest) -> HttpResponse:
    user, form = request.user, ReminderForm(posted(request))
    with timezone.override(zone_of(user)):
        is_valid = form.is_valid()
    if is_valid:
        with errors_on(form):
            set_reminder(user=user, **form.cleaned_data)
            messages.success(request, _("The reminder is set."))
            return redirect("web:reminders")
    page = page_of(request, user.reminders.exclude(delivered_at=None).order_by("-delivered_at", "-pk"))
    # Fetched before they are marked, so that this once they still show as new.
    shown = [reminder.pk for reminder in page]
    if is_visit(request):
        mark_read(user=user, pk__in=shown)
    context = {"form": form, "pending": pending_reminders(user=user), "page": page, "gets_email": gets_email(user)}
    return render(request, "web/reminders.html", context)


@personal("POST")
def cancel(request: PersonalRequest, reminder_id: int) -> HttpResponse:
    if request.user.reminders.filter(pk=reminder_id).exclude(delivered_at=None).exists():
        messages.info(request, _("That reminder has been delivered already."))
    else:
        cancel_reminder(user=request.user, reminder_id=reminder_id)
        messages.success(request, _("The reminder is cancelled."))
    return redirect("web:reminders")


@personal("GET")
def unread(request: PersonalRequest) -> HttpResponse:
    """For the page's script, which shows them as they fall due."""
    return render(request, "web/unread.html")


@personal("POST")
def dismiss(request: PersonalRequest, reminder_id: int) -> HttpResponse:
    mark_read(user=request.user, pk=get_object_or_404(request.user.reminders, pk=reminder_id).pk)
    return redirect(previous_page(request))
