"""One user's connection to the API."""

import time
from collections import Counter

import httpx

from project.accounts import issue_token

PATIENCE_SECONDS = 300
RETRY_SECONDS = 0.5


class Client:
    """Like any careful client, it repeats a request until the answer is not a 503. It notes every other failure."""

    def __init__(self, stack, user, mark):
        self.stack, self.user, self.mark = stack, user, mark
        self.http = httpx.Client(
            base_url=f"{stack.url}/api/v1",
            # A connection that is kept may be closed by the server just as it is used again.
            headers={"Authorization": f"Bearer {issue_token(user=user)}", "Connection": "close"},
            timeout=PATIENCE_SECONDS,
            # It is plain HTTP, and loading the certificates takes time.
            verify=False,
        )
        self.surprises = Counter()

    def get(self, path, **params):
        return self.send("GET", path, params=params).json()

    def post(self, path, **request):
        return self.send("POST", path, **request).json()

    def send(self, method, path, *, accept=(), stream=False, **request):
        """Return a success, or a response whose status is among `accept`. Its `was_repeated` tells of earlier tries."""
        deadline, was_repeated = time.monotonic() + PATIENCE_SECONDS, False
        while time.monotonic() < deadline:
            started = time.monotonic()
            try:
                response = self.http.send(self.http.build_request(method, path, **request), stream=stream)
                if response.is_success or response.status_code in accept:
                    response.was_repeated = was_repeated
                    return response
                response.read()
            except httpx.TransportError as error:
                self.lost_connection(path, error, since=started)
            else:
                if response.status_code != 503:
                    self.surprises[f"{method} {path} answered {response.status_code}: {response.text[:200]}"] += 1
            was_repeated = True
            time.sleep(RETRY_SECONDS)
        raise TimeoutError(f"{method} {path} was refused for {PATIENCE_SECONDS} s: {list(self.surprises)}")

    def lost_connection(self, path, error, *, since):
        if not self.stack.was_down("web server", since=since):
            self.surprises[f"{path} raised {type(error).__name__}"] += 1
