"""Stored files leave only as downloads, so that an uploaded page can never run as one of ours."""

from typing import IO

from django.http import FileResponse


def download(file: IO[bytes], filename: str) -> FileResponse:
    # With its real type, a stored script could be loaded by a page under `script-src 'self'`.
    response = FileResponse(file, as_attachment=True, filename=filename, content_type="application/octet-stream")
    response["Content-Security-Policy"] = "default-src 'none'; sandbox"
    return response
