from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress

from memory.knowledge.progress import listening


@contextmanager
def embedding_progress(console: Console) -> Iterator[Progress]:
    """Progress bars on a terminal, with one that appears while a long document is scanned or embedded."""
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task("Embedding", visible=False)

        def advance(stage: str, done: int, total: int) -> None:
            progress.update(bar, description=stage, completed=done, total=total, visible=done < total)

        with listening(advance):
            yield progress
