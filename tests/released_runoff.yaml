# A storm runs off two hills and soaks into the soil between them. Terrain and rain are made up.
name: runoff
clock: {unit: h, start: 2024-06-01T12:00, tick: 1 min, end: 6 h}
grid: {nx: 80, nz: 60, spacing: 10}
processes: [surface, transfer_infiltration, pool]
stepping: fixed

# Water flows at 5 km/h times the slope.
surface:
  units: mm
  long_name: surface water
  wind:
    downhill:
      speed: 5 km/h
      elevation:
        shapes:
          north_hill: {kind: gaussian, at: [250, 520], sigma: 130, value: 30}
          south_hill: {kind: gaussian, at: [350, 60], sigma: 120, value: 22}
          upland: {kind: gaussian, at: [-500, 300], sigma: 800, value: 45}
  diffusion: 0.5 m2/s
  boundary: outflow
  scheme: limited
  sources:
    rain: {mask: 1, rate: {ticks: [1, 31, 61, 121], values: [5, 30, 8, 0]}}
transfer_infiltration: {from: surface, to: pool.water, rate: 0.6 /h}
pool:
  boundary: closed
  resources:
    water: {diffusion: 0.1, units: mm, long_name: soil water}
output:
  every: 15 min
  probes:
    summit: {at: [255, 525]}
    valley: {at: [605, 265]}
  statistics: {surface_concentration: [max]}
