from django.contrib.auth.models import Permission


def let_upload(user):
    user.user_permissions.add(*Permission.objects.filter(codename__in=["add_document", "change_document"]))
