"""Cryo-EM in JAX. Import the layer you need, such as `jaxem.imaging` or `jaxem.abinitio`."""

__version__ = "0.1.0.dev0"
