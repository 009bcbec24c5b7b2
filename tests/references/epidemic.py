"""The shipped epidemic in vectorised NumPy."""

import numpy as np

TOWNS, AGES = 10, 16
TRANSMISSION, RECOVERY, TRAVEL = 0.04, 0.2, 0.005
_AGE = np.arange(AGES)
CONTACT = 0.4 + 4 * np.exp(-abs(_AGE[:, None] - _AGE) - _AGE[:, None] / 8)
_ROAD = np.eye(TOWNS, k=1) + np.eye(TOWNS, k=-1)
_JOURNEYS = TRAVEL * (_ROAD - np.diag(_ROAD.sum(axis=0)))


def start():
    """I, R and S, each by town and then by age."""
    people = np.zeros((3, TOWNS, AGES))
    people[0, 0, 5], people[2] = 10, 1000 - 40 * _AGE
    return people.ravel()


def change(_, people):
    ill, immune, susceptible = people.reshape(3, TOWNS, AGES)
    infected = TRANSMISSION * susceptible * ((ill / (susceptible + ill + immune)) @ CONTACT.T)
    healed = RECOVERY * ill
    return np.concatenate([infected - healed + _JOURNEYS @ ill, healed, -infected], axis=None)
