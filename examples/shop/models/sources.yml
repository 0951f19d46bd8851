version: 2

sources:
  - name: raw
    tables:
      - name: orders
        config:
          meta:
            kenpin:
              path: "data/{{ var('orders', 'orders.csv') }}"
      - name: products
        config:
          meta:
            kenpin:
              path: "data/{{ var('products', 'products.csv') }}"
