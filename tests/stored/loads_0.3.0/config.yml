in: {type: file, path_prefix: ./in/}
out: {type: parquet, path: embulk.parquet}
