"""Runs the test suites of client libraries on Redis and on Slotwise. See tests/README.md."""
