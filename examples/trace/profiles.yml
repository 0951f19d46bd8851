tea_shop:
  target: local
  outputs:
    local:
      type: duckdb
      path: tea_shop.duckdb
      config_options:
        autoinstall_known_extensions: false
