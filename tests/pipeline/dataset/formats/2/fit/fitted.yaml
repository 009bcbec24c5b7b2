name: own_ticks
ticks: 8
grid: {nx: 4, nz: 1}
processes: [surface, transfer, pool]
vars:
  soak: 0.30324140538642524
  film:
    tick_duration: 0.5
    initial:
    - [1, 0, 0, 0]
    wind: {x: 0.3}
    deposits:
      drip:
        at: [0.5, 0.5]
        amount: 3
surface: "${vars.film}"
transfer:
  from: surface
  to: "pool.water"
  rate: "${vars.soak}"
pool:
  tick_duration: 0.25
  resources:
    water: {}
study:
  design: sobol
  samples: 4
  starts: 2
  vary:
    soak:
      key: "vars.soak"
      low: 0.01
      high: 0.4
  measures:
    near:
      variable: pool_concentration
      select: {x: 0.5, z: 0.5}
  data:
    gauge:
      file: "/tmp/example/water.csv"
      column: water
      variable: pool_concentration
      select: {x: 3.5, z: 0.5}
