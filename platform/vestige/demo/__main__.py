"""The demo's first step. It has a process of its own, to keep torch out of the web server's."""

from vestige.startup import configure
from vestige.terminal import showing_progress

if __name__ == "__main__":
    configure()
    from vestige.demo.population import populate

    with showing_progress() as progress:
        populate(progress)
