"""`python -m sesamoid.cli`, for where the command is not on the PATH."""

from sesamoid.cli import main

main()
