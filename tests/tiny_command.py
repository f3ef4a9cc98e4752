"""The `vestige` command, with the tiny kind of model."""

import sys

from vestige.cli.main import main
from vestige.startup import configure

if __name__ == "__main__":
    configure()
    # It brings torch, which the other commands do without.
    if sys.argv[1] in ("serve", "worker", "import", "reindex", "model", "set"):
        import tests.tiny  # noqa: F401

    sys.exit(main())
