"""Clear haze, rain and darkness from pictures and video."""

import lazy_loader

# The names in __init__.pyi load on first use, so this import stays instant.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
