import sys

from vestige.cli.main import main

sys.exit(main())
