"""Publishing after the tests: no reader sees a row that failed a check."""
