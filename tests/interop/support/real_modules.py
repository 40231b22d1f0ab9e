"""Redis's own modules, which are oracles where a variable names their library."""

import os

VARIABLES = ("REJSON", "REDISBLOOM", "REDISTIMESERIES")


def is_available(variable: str) -> bool:
    return variable in os.environ


def arguments() -> list[str]:
    """The arguments that make a server load those that are available."""
    paths = (os.environ[variable] for variable in VARIABLES if is_available(variable))
    return [word for path in paths for word in ("--loadmodule", path)]
