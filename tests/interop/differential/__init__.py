"""The differential test: the same random commands must get the same replies from Redis.

Each module in `families` defines `family`, a `Family` of command generators and of rules for
replies that may rightly differ. `sequence` draws commands from them, `trial` plays a sequence on
two fresh servers, and `shrink` cuts a failing one down.
"""

from differential.draw import Draw
from differential.family import Family, Together

__all__ = ["Draw", "Family", "Together"]
