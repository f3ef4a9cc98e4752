"""The parts of the method `relocate`."""
