"""The least evidence on which a face audit can pass, and the most that it lets go."""

MIN_PROBES = 3
# The fewest strangers among whom a top rank is significant: 1 / (19 + 1) = 5%.
MIN_REFERENCE_PEOPLE = 19
MIN_OTHER_PEOPLE = 10
MIN_PROBES_OF_OTHERS = 30
# The fewest people, or photos of one person, whose resampling says how sure a figure is.
MIN_FOR_INTERVAL = 8
# How far a shard that is trained again on another machine may lie from the first, as a share of
# its change from the base. docs/results.md gives the distances on both sides.
TOLERANCE = 0.02
_FALSE_MATCH_GROWTH, _FALSE_MATCH_SLACK = 1.5, 0.001


def has_more_false_matches(before: float, after: float) -> bool:
    """By more than a small sample explains."""
    return after > max(before * _FALSE_MATCH_GROWTH, before + _FALSE_MATCH_SLACK)
