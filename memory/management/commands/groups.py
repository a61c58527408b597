from argparse import ArgumentParser
from typing import Any

from django.contrib.auth.models import Group

from memory.knowledge.access import find_group, get_group
from memory.management.base import CrewkeepCommand
from memory.management.options import add_actions
from memory.users import find_user, get_user

ACTIONS = {
    "list": "List groups and their members.",
    "add": "Put people in a group. Both are made if they are new.",
    "remove": "Take people out of a group.",
}


class Command(CrewkeepCommand):
    help = "Manage the groups to which collections are restricted."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = add_actions(parser, ACTIONS)
        for name, action in actions.items():
            if name != "list":
                action.add_argument("group", metavar="GROUP")
                action.add_argument("users", nargs="+", metavar="USER")

    def run(self, **options: Any) -> list[dict[str, Any]]:
        if options["action"] == "add":
            get_group(options["group"]).user_set.add(*map(get_user, options["users"]))
        elif options["action"] == "remove":
            find_group(options["group"]).user_set.remove(*map(find_user, options["users"]))
        return [
            {"group": group.name, "members": sorted(user.username for user in group.user_set.all())}
            for group in Group.objects.order_by("name").prefetch_related("user_set")
        ]

    def show(self, result: list[dict[str, Any]]) -> None:
        self.table(["Group", "Members"], [(row["group"], ", ".join(row["members"])) for row in result])
