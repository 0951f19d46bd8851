"""Files for people who use Excel: .xlsx, and CSV in Shift JIS or with a byte order mark."""
