#!/usr/bin/env python
"""The same program as `vestige`."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parent / "platform"))
    from vestige.cli.main import main

    sys.exit(main())
