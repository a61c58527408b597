from django.contrib.auth.views import LogoutView
from django.urls import path

from project.web.views import accounts, approvals, chat, files, forgetting, memories, reminders

app_name = "web"
urlpatterns = [
    path("", chat.show, name="home"),
    path("conversations/", chat.conversations, name="conversations"),
    path("conversations/<int:conversation_id>/", chat.show, name="conversation"),
    path("conversations/<int:conversation_id>/delete/", forgetting.conversation, name="delete_conversation"),
    path("messages/<uuid:event_id>/delete/", forgetting.message, name="delete_message"),
    path("messages/<uuid:event_id>/remember/", chat.remember_message, name="remember_message"),
    path("runs/<uuid:run_id>/feedback/", chat.feedback, name="feedback"),
    path("runs/<uuid:run_id>/progress/", chat.progress, name="progress"),
    path("runs/<uuid:run_id>/stream/", chat.stream, name="stream"),
    path("runs/<uuid:run_id>/stop/", chat.stop, name="stop"),
    path("runs/<uuid:run_id>/retry/", chat.retry, name="retry"),
    path("citations/<int:citation_id>/", files.citation, name="citation"),
    path("citations/<int:citation_id>/original/", files.original, name="original"),
    path("citations/<int:citation_id>/page/", files.cited_page, name="cited_page"),
    path("files/", files.listing, name="files"),
    path("files/<int:file_id>/delete/", forgetting.file, name="delete_file"),
    path("files/<path:reference>", files.artifact, name="file"),
    path("approvals/", approvals.listing, name="approvals"),
    path("approvals/<uuid:run_id>/", approvals.decide, name="decide"),
    path("reminders/", reminders.listing, name="reminders"),
    path("reminders/<int:reminder_id>/cancel/", reminders.cancel, name="cancel_reminder"),
    path("reminders/<int:reminder_id>/read/", reminders.dismiss, name="dismiss_reminder"),
    path("reminders/unread/", reminders.unread, name="unread"),
    path("memory/", memories.listing, name="memory"),
    path("memory/<uuid:fact_id>/", memories.correct, name="correct"),
    path("memory/<uuid:fact_id>/forget/", forgetting.fact, name="forget"),
    path("memory/entities/", memories.list_entities, name="entities"),
    path("memory/entities/<int:entity_id>/", memories.show_entity, name="entity"),
    path("memory/notes/<str:label>/", memories.note, name="note"),
    path("login/", accounts.Login.as_view(), name="login"),
    path("login/sso/", accounts.to_provider, name="to_provider"),
    path("login/sso/callback/", accounts.from_provider, name="from_provider"),
    path("logout/", LogoutView.as_view(), name="logout"),
    path("password/", accounts.ChangePassword.as_view(), name="password"),
]
