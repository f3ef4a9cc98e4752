"""The parts of the method `relocate`. docs/relocate.md explains how they fit together."""
