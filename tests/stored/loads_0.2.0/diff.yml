in:
  last_path: ./in/3.csv
out: {}
kenpin:
  version: 1
  position:
    last_path: ./in/3.csv
  files:
    ./in/1.csv: sha256:e6d359a82273a8957327bc72c0ce360fa82e07e0f3c1d6a2cb44ec0f793aa6a4 8@1798698498519951842
    ./in/3.csv: sha256:f00a1f3f098bf17dbdb8ce9161176a19e319936e7c834ecfdc295a41ff922cbe 12@1798698498519951842
