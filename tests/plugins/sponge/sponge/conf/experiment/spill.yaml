# A sponge soaks up a spill, and drips.
name: spill
ticks: 30
grid: {nx: 4, nz: 3}
processes: [pool, sponge, transfer]
pool:
  resources:
    water: {initial: 1}
    drips: {initial: 0}
transfer: {from: sponge.water, to: pool.drips, rate: 0.05}
