"""How long the demo takes to reach its certificates from nothing, and in how much memory."""

import os
import sys
import tempfile

from benchmarks.processes import measure


def main() -> None:
    with tempfile.TemporaryDirectory() as home:
        environment = {**os.environ, "VESTIGE_HOME": home, "VESTIGE_DATABASE_URL": ""}
        cost = measure([sys.executable, "-m", "vestige", "demo", "--no-serve"], environment)
    print(f"\nFrom an empty home to verified certificates: {cost}")


if __name__ == "__main__":
    main()
