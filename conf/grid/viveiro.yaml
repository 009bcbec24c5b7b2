# A 20 × 13 enclosure centred on the origin, in 40 × 26 cells.
nx: 40
nz: 26
spacing: 0.5
origin: {x: -10, z: -6.5}
