shop:
  target: local
  outputs:
    local:
      type: duckdb
      path: shop.duckdb
      config_options:
        autoinstall_known_extensions: false
