"""Runs benchmarks, each in a new process and installation, and prints one table."""

import argparse
import importlib
import multiprocessing
import os
import sys
import tempfile
import traceback
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

from benchmarks.harness import ON_SQLITE, Figure, Skipped


def available() -> list[str]:
    modules = sorted(Path(__file__).parent.glob("[a-z]*.py"))
    return [module.stem for module in modules if "\ndef measure(" in module.read_text(encoding="utf-8")]


def run(name: str, data: Path, home: str) -> list[Figure]:
    for variable in [variable for variable in os.environ if variable.startswith(("CREWKEEP_", "OPENAI_"))]:
        del os.environ[variable]
    os.environ.update(
        CREWKEEP_HOME=home,
        DJANGO_SETTINGS_MODULE="project.settings",
        PYTHON_DOTENV_DISABLED="1",
        AWS_EC2_METADATA_DISABLED="true",
        OPENAI_BASE_URL="http://127.0.0.1:9/v1",
    )
    import django

    from project.cli import migrate_embedded

    django.setup()
    migrate_embedded()
    figures = []
    for figure in importlib.import_module(f"benchmarks.{name}").measure(data):
        sys.stderr.write(f"{name}: {figure.name}: {figure.value:.4g} {figure.detail}\n")
        figures.append(figure)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"Any of {', '.join(available())}. Default: all.")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="The folder of data sets.")
    parser.add_argument("--sqlite", action="store_true", help="Run the growth benchmarks on SQLite, not PostgreSQL.")
    options = parser.parse_args()
    if options.sqlite:
        os.environ[ON_SQLITE] = "1"
    if unknown := set(options.names) - set(available()):
        parser.error(f"no benchmark is named {', '.join(sorted(unknown))}")

    table = Table("Benchmark", "Figure", "Value", "Target", "", "Measured", box=box.MARKDOWN)
    failed = []
    for name in options.names or available():
        spawn = multiprocessing.get_context("spawn")
        with tempfile.TemporaryDirectory(prefix="crewkeep-bench-") as home, ProcessPoolExecutor(1, spawn) as process:
            try:
                figures = process.submit(run, name, options.data.resolve(), home).result()
            except Skipped as reason:
                table.add_row(name, "", "", "", "skipped", str(reason))
                continue
            except Exception as error:  # One that breaks must not cost the hour that the others take.
                traceback.print_exception(error)
                table.add_row(name, "", "", "", "FAILED", type(error).__name__)
                failed.append(name)
                continue
        for figure in figures:
            verdict = "MISSED" if figure.missed else "met" if figure.target else ""
            table.add_row(name, figure.name, f"{figure.value:.4g}", figure.target, verdict, figure.detail)
    Console(markup=False, width=None if sys.stdout.isatty() else 250).print(table)
    sys.exit(f"These did not finish: {', '.join(failed)}." if failed else 0)
