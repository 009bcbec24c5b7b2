"""The surface scheme by faces. It shares no code with the kernel, and changes no argument."""

import math

import numpy as np


def substep_count(diffusion, vx, vz, h, duration):
    return max(1, math.ceil((4 * diffusion / h**2 + (abs(vx) + abs(vz)) / h) * duration / 0.85))


def face_loop_tick(field, diffusion, decay, vx, vz, h=1.0, duration=1.0):
    count = substep_count(diffusion, vx, vz, h, duration)
    step = duration / count
    a = diffusion * step / h**2
    old = [list(map(float, row)) for row in field]
    nz, nx = len(old), len(old[0])
    for _ in range(count):
        new = [row[:] for row in old]
        for z in range(nz):
            for x in range(nx):
                for dz, dx, velocity in ((0, 1, vx), (1, 0, vz)):
                    if z + dz < nz and x + dx < nx:
                        low, high, b = old[z][x], old[z + dz][x + dx], velocity * step / h
                        moved = a * (low - high) + b * (low if b >= 0 else high)
                        new[z][x] -= moved
                        new[z + dz][x + dx] += moved
        old = [[max(0.0, value * math.exp(-decay * step)) for value in row] for row in new]
    return np.array(old)


def sliced_tick(field, diffusion, decay, vx, vz, h=1.0, duration=1.0):
    """The same with NumPy slices, for grids that the loop is too slow for."""
    count = substep_count(diffusion, vx, vz, h, duration)
    step = duration / count
    a = diffusion * step / h**2
    for _ in range(count):
        new = field.copy()
        for low, high, b in (
            (np.s_[:, :-1], np.s_[:, 1:], vx * step / h),
            (np.s_[:-1], np.s_[1:], vz * step / h),
        ):
            moved = (a + max(b, 0)) * field[low]
            moved -= (a + max(-b, 0)) * field[high]
            new[low] -= moved
            new[high] += moved
        new *= math.exp(-decay * step)
        field = np.maximum(new, 0, out=new)
    return field
