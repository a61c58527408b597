"""Webhooks and their deliveries."""

from typing import Any, ClassVar

from django import forms
from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils.html import format_html
from django.utils.translation import gettext_lazy as _

from memory.jobs.job import Status
from memory.knowledge.access import visible_documents
from memory.webhooks.models import SUBSCRIBABLE, Delivery, Webhook
from project.admin.base import AdminPage, RecordAdmin, operator
from project.admin.fields import UserField, job_error, job_status
from project.admin.jobs import JobAdmin
from project.admin.operations import Operation
from project.web.repeats import acted
from project.webhooks import add_webhook, send_again, send_test, switch


class WebhookForm(forms.Form):
    url = forms.CharField(label=_("Address"))
    events = forms.MultipleChoiceField(
        label=_("Events"),
        choices=[(event.value, event.label) for event in SUBSCRIBABLE],
        initial=SUBSCRIBABLE,
        widget=forms.CheckboxSelectMultiple,
    )
    user = UserField(required=False, help_text=_("Only this user's runs, and the documents that they may read."))
    crew = forms.CharField(label=_("Crew"), required=False, help_text=_("Only this crew's runs."))


@admin.register(Webhook)
class WebhookAdmin(RecordAdmin):
    list_display = fields = ("address", "subscribed_to", "user", "crew", "is_active", "created_at", "sent")
    prefetch = ("user",)
    actions = ["test", "turn_on", "turn_off", "remove"]

    def has_create_permission(self, request: HttpRequest) -> bool:
        # A webhook hears of everybody's runs and of restricted documents, and makes the server call any address.
        return operator(request).is_superuser

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest | None = None) -> bool:
        return not lookup.startswith(("secret", "url")) and super().lookup_allowed(lookup, value, request)

    @admin.display(description=_("address"))
    def address(self, webhook: Webhook) -> str:
        return str(webhook)

    @admin.display(description=_("events"))
    def subscribed_to(self, webhook: Webhook) -> str:
        return ", ".join(webhook.events)

    @admin.display(description=_("webhook deliveries"))
    def sent(self, webhook: Webhook) -> str:
        deliveries = reverse("admin:webhooks_delivery_changelist", query={"webhook__id__exact": webhook.pk})
        return format_html('<a href="{}">{}</a>', deliveries, _("Show"))

    @AdminPage(_("Register a webhook"), "create")
    def register(self, request: HttpRequest) -> HttpResponse:
        def save(**values: Any) -> HttpResponse:
            webhook = add_webhook(**values)
            self.record(request, [webhook.pk], str(_("Register a webhook")))
            page = self.render(request, "webhook_secret", _("Register a webhook"), secret=webhook.secret)
            return acted(page, then=self.url("changelist"))

        return self.form_page(request, _("Register a webhook"), WebhookForm, save)

    @Operation(_("Send a test"), offered=lambda webhook: webhook.is_active)
    def test(self, request: HttpRequest, webhook: Webhook) -> None:
        send_test(webhook)

    @Operation(_("Turn on"), offered=lambda webhook: not webhook.is_active)
    def turn_on(self, request: HttpRequest, webhook: Webhook) -> None:
        switch(webhook, on=True)

    @Operation(
        _("Turn off"),
        warning=_("These webhooks are never told of what happens while they are off."),
        offered=lambda webhook: webhook.is_active,
    )
    def turn_off(self, request: HttpRequest, webhook: Webhook) -> None:
        switch(webhook, on=False)

    @Operation(_("Remove"), "destroy", warning=_("These webhooks are removed, with their deliveries."))
    def remove(self, request: HttpRequest, webhook: Webhook) -> None:
        webhook.delete()


@admin.register(Delivery)
class DeliveryAdmin(JobAdmin):
    list_display = ["created_at", "webhook", "event", job_status, "attempt", "due_at", job_error]
    list_filter = ["status", "event", "webhook"]
    ordering = ["-created_at"]
    prefetch = ("webhook",)
    fields: ClassVar[Any] = [
        "message_id",
        "webhook",
        "event",
        "status",
        "attempt",
        job_error,
        "created_at",
        "due_at",
        "body",
    ]
    actions = ["send_again", "cancel"]

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        readable = Q(document=None) | Q(document__in=visible_documents(user=operator(request)))
        return super().get_queryset(request).filter(readable)

    @admin.display(description="webhook-id")
    def message_id(self, delivery: Delivery) -> str:
        return delivery.message_id

    @Operation(_("Send again"), offered=lambda delivery: delivery.status != Status.RUNNING)
    def send_again(self, request: HttpRequest, delivery: Delivery) -> None:
        send_again(delivery)
