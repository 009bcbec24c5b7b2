# Pure N2O4 comes to equilibrium with NO2, and cools as it does.
defaults:
  - catalogue: dimer

name: dimer
ticks: 200
processes: [vessel]
vessel:
  charge: {N2O4: 0.04}
