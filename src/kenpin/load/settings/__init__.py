"""The settings that say how to read a file. `LoadSpec` joins them."""
