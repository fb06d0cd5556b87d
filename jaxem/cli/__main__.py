"""`python -m jaxem.cli` is the same as `jaxem`."""

from jaxem.cli import main

main()
