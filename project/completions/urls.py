from django.urls import path

from project.completions import views

urlpatterns = [
    path("chat/completions", views.complete_chat),
    path("models", views.list_models),
    path("models/<path:name>", views.get_model),
]
