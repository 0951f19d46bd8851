"""The servers that the tests run against, each on loopback with its files in a temporary folder."""
