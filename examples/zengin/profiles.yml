zengin:
  target: local
  outputs:
    local:
      type: duckdb
      path: zengin.duckdb
      config_options:
        autoinstall_known_extensions: false
