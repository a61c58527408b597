from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import Progress

from memory.knowledge.embedding import progressed


@contextmanager
def embedding_progress(console: Console) -> Iterator[Progress]:
    """Progress bars on a terminal, with one that appears while a long document is scanned or embedded."""
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task("Embedding", visible=False)

        def advance(done: int, total: int, stage: str = "Embedding", **kwargs: Any) -> None:
            progress.update(bar, description=stage, completed=done, total=total, visible=done < total)

        progressed.connect(advance)
        try:
            yield progress
        finally:
            progressed.disconnect(advance)
