"""Django behind ASGI: views run on a few threads, and whatever waits does so on the event loop.

A view that would have to wait returns one of the `responses` instead. That is also how another ASGI app is mounted.
"""
