"""The least evidence on which a face audit can pass."""

MIN_PROBES = 3
# The fewest strangers among whom a top rank is significant: 1 / (19 + 1) = 5%.
MIN_REFERENCE_PEOPLE = 19
MIN_OTHER_PEOPLE = 10
MIN_PROBES_OF_OTHERS = 30
# The fewest people, or photos of one person, whose resampling says how sure a figure is.
MIN_FOR_INTERVAL = 8
