from enum import IntEnum


class Exit(IntEnum):
    DONE = 0
    FAILED = 1
    BAD_INPUT = 2
    INCONCLUSIVE = 3
    INTERRUPTED = 130


# By an audit's result.
EXIT_OF = {"pass": Exit.DONE, "fail": Exit.FAILED, "inconclusive": Exit.INCONCLUSIVE}
