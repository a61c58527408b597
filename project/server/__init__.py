"""Django behind ASGI: views run on a few threads, and whatever waits does so on the event loop.

A view that would have to wait returns a `Held` response instead. One that returns a `Handover` mounts another ASGI app.
"""
