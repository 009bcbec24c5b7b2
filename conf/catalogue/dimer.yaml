# N2O4 splits into NO2, and forms again.
reactions:
  split:
    equation: N2O4 <=> 2 NO2
    rate: {A: 0.001}
    basis: concentration
    source: illustrative
