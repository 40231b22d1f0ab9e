"""Cuts a failing sequence down to one short enough to read."""

import time

from differential.sequence import Step
from differential.trial import Difference, Setup, first_difference


class Shrinker:
    """Keeps the shortest sequence so far that fails in the same way, within a time budget."""

    def __init__(self, setup: Setup, steps: list[Step], failure: Difference, budget: float) -> None:
        self.setup = setup
        self.steps = steps[: failure.steps_played]
        self.failure = failure
        self.deadline = time.monotonic() + budget

    def shrink(self) -> None:
        # Most failures need at most the steps that name the same key.
        self._attempt(self.steps[-1:])
        args = set(self.failure.command[1:2])
        self._attempt([step for step in self.steps if any(args & set(sent) for sent in step)])

        size = len(self.steps)
        while size > 1:
            size = (size + 1) // 2
            for start in reversed(range(0, len(self.steps), size)):
                self._attempt(self.steps[:start] + self.steps[start + size :])
        for index in range(len(self.steps)):
            while self._halve_arguments(index):
                pass

    def _halve_arguments(self, index: int) -> bool:
        """Tries a long command without half of its arguments, keeping pairs and triples whole."""
        if index >= len(self.steps) or len(self.steps[index]) > 1:
            return False
        (command,) = self.steps[index]
        half = (len(command) - 2) // 12 * 6
        return half > 0 and any(
            self._attempt([*self.steps[:index], (shorter,), *self.steps[index + 1 :]])
            for shorter in (command[:-half], command[:2] + command[2 + half :])
        )

    def _attempt(self, steps: list[Step]) -> bool:
        if steps == self.steps or time.monotonic() > self.deadline:
            return False
        failure = first_difference(self.setup, steps)
        if failure is None or _signature(failure) != _signature(self.failure):
            return False
        self.steps, self.failure = steps[: failure.steps_played], failure
        return True


def _signature(failure: Difference) -> tuple[str, bytes]:
    return failure.subject, failure.command[0].upper()
