"""The parts of the method `untrain`, which `relocate` begins with too."""
