"""The scanner behind HTTP. Needs the extra `[serve]`."""

from unpatch.errors import needs_extra

with needs_extra("serve"):
    from unpatch.service.app import create_app
    from unpatch.service.serving import serve
    from unpatch.service.settings import Settings

__all__ = ["Settings", "create_app", "serve"]
