"""Learn decision policies from data with anytime sum-product-max networks."""

import lazy_loader

# The names are in the stub. Each loads on first use, so that `import` and `--help` stay quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
