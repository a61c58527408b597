"""Each HTTP client parses the whole bundle of certificate authorities, even for loopback, and tests make thousands."""

import ssl
from functools import cache


def parse_each_bundle_once():
    create = ssl.create_default_context
    shared = cache(create)

    def create_default_context(*arguments, **options):
        # A caller that names no bundle may add an authority of its own afterwards.
        return (shared if options.get("cafile") else create)(*arguments, **options)

    ssl.create_default_context = create_default_context
