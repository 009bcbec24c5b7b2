"""The pool's diffusion with NumPy, in the field's own precision. It shares no code."""

import math

import numpy as np


def face_conductances(permeability):
    """East and north of each cell."""
    faces = []
    for axis in (1, 0):
        other = np.roll(permeability, -1, axis)
        faces.append(2 * permeability * other / np.maximum(permeability + other, 1e-300))
    return faces


def substep(field, east, north):
    """The faces are already multiplied by D·δ/h²."""
    new = field.copy()
    for axis, face in ((1, east), (0, north)):
        flux = np.roll(field, -1, axis)
        flux -= field
        flux *= face
        new += flux
        new -= np.roll(flux, 1, axis)
    return new


def diffused(field, permeability, diffusion, duration=1.0, h=1.0, ticks=1):
    count = max(1, math.ceil(4 * diffusion * permeability.max() * duration / h**2 / 0.85))
    faces = [face * diffusion * duration / count / h**2 for face in face_conductances(permeability)]
    for _ in range(count * ticks):
        field = substep(field, *faces)
    return field
