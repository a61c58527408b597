from django.apps import AppConfig


class WebConfig(AppConfig):
    name = "project.web"

    def ready(self) -> None:
        from project.web import checks  # noqa: F401
