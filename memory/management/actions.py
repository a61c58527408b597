from argparse import SUPPRESS, ArgumentParser


def add_actions(parser: ArgumentParser, descriptions: dict[str, str]) -> dict[str, ArgumentParser]:
    """One subcommand for each description. `--json` is accepted after it as well as before."""
    choices = parser.add_subparsers(dest="action", required=True)
    actions = {name: choices.add_parser(name, help=text, description=text) for name, text in descriptions.items()}
    for action in actions.values():
        action.add_argument("--json", action="store_true", default=SUPPRESS, help="Print one JSON value.")
    return actions
