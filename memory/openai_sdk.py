"""What the chat model's client and the embedding endpoint's both need before they use the OpenAI SDK."""

from contextlib import suppress
from importlib import import_module


def finish_importing_httpx2() -> None:
    """The SDK reads httpx2 from sys.modules, and fails while another thread, loading the model hub, is importing it."""
    with suppress(ImportError):
        import_module("httpx2")
