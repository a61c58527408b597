from argparse import ArgumentParser
from typing import Any

from archive.cold.lifecycle import Lifecycle, apply_lifecycle, describe_lifecycle, transitions
from memory.management.base import CrewkeepCommand


class Command(CrewkeepCommand):
    help = "Show or apply the bucket rules that move old originals and reports to cheaper storage."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--apply", action="store_true", help="Add the rules. The bucket's other rules stay.")
        parser.add_argument("--originals-days", type=int, default=30, metavar="DAYS")
        parser.add_argument("--reports-days", type=int, default=90, metavar="DAYS")
        parser.add_argument("--storage-class", default="STANDARD_IA", metavar="CLASS")

    def run(self, **options: Any) -> Lifecycle:
        wanted = transitions(**{name: options[name] for name in ("originals_days", "reports_days", "storage_class")})
        return apply_lifecycle(wanted=wanted) if options["apply"] else describe_lifecycle(wanted=wanted)

    def show(self, result: Lifecycle) -> None:
        rows = [(rule.id, rule.prefix, rule.days, rule.storage_class) for rule in result.rules]
        self.table(["Rule", "Prefix", "After days", "Class"], rows)
        self.say("The bucket has these rules." if result.applied else "The bucket lacks these rules. Add --apply.")
        if result.other_rules:
            self.say(f"Its other rules: {', '.join(result.other_rules)}")
