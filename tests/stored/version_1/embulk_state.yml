in:
  last_path: ./in/s_2.csv
out: {}
kenpin:
  version: 1
  position:
    last_path: ./in/s_2.csv
  files:
    ./in/s_2.csv: sha256:4355a46b19d348dc2f57c046f8ef63d4538ebb936000f3c9ee954a27460dd865 2@1798684149427271260
