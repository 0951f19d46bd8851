version: 2

sources:
  - name: raw
    tables:
      - name: sales
        config:
          meta:
            kenpin:
              path: "data/night[1-{{ var('night', 1) }}]/sales_*.csv"
              mode: by_file
      - name: products
        config:
          meta:
            kenpin:
              path: "data/night{{ var('night', 1) }}/products.csv"
              provenance: true

# Without these, the audit would stop the second night's build.
models:
  - name: sales
    config:
      meta:
        kenpin: {accept_kinds: [missed]}
  - name: daily_revenue
    config:
      meta:
        kenpin: {accept_kinds: [dropped, repeated]}
