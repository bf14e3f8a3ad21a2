"""The `noise.` nodes against Perlin's algorithm in NumPy, and against what must be true of any such field."""

import itertools

import numpy as np

from oracles import Typed, oracle

SETTINGS = {"frequency": 1.7, "amplitude": 1.5, "time": 0.6, "seed": 5}
OCTAVES = {"octaves": 3, "lacunarity": 1.9, "gain": 0.6}
PRIMES = np.array([73856093, 19349663, 53471161, 10000019], np.uint32)  # with which Warp hashes a lattice point


def scrambled(state):
    """One step of PCG, Warp's random generator."""
    word = np.atleast_1d(state).astype(np.uint32) * 747796405 + 2891336453
    word = ((word >> ((word >> 28) + 4)) ^ word) * 277803737
    return (word >> 22) ^ word


def seeded(seed, offset):
    return scrambled(seed + scrambled(offset))


def perlin(state, points):
    """Each corner of a point's cell has a random slope, and counts for more the nearer that it is."""
    total = np.zeros(len(points))
    for corner in itertools.product((0, 1), repeat=points.shape[1]):
        lattice = np.floor(points).astype(int) + corner
        words = lattice.astype(np.uint32) * PRIMES[: len(corner)]
        words[:, -1] += state
        word = np.bitwise_xor.reduce(words, axis=1)
        slope = np.stack([((word := scrambled(word)) >> 8) / 2**24 - 0.5 for _ in corner], axis=1)
        near = 1 - abs(points - lattice)
        weight = np.prod(6 * near**5 - 15 * near**4 + 10 * near**3, axis=1)
        total += weight * np.vecdot(slope, points - lattice) / np.linalg.norm(slope, axis=1)
    return total


def with_time(points, time):
    padded = np.pad(points, [(0, 0), (0, int(points.shape[1] < 4))])
    padded[:, -1] += time
    return padded


def noise(state, points, time):
    return perlin(state, with_time(points, time))


def slopes(state, points):
    """By axis."""
    steps = np.eye(points.shape[1]) * 1e-6
    return [(perlin(state, points + step) - perlin(state, points - step)) / 2e-6 for step in steps]


def flow(state, points, time):
    if points.shape[1] == 2:
        drift = np.array([0.4, 0.3]) * time
        dx, dy = np.add(slopes(state, points + drift), slopes(scrambled(state), points - drift)) / np.sqrt(2)
        return np.stack([-dy, dx], axis=1)
    states = itertools.accumulate([10019689, 13112221], seeded, initial=state)  # as Warp seeds the three potentials
    u, v, w = (slopes(state, with_time(points, time)) for state in states)
    return np.stack([w[1] - v[2], u[2] - w[0], v[0] - u[1]], axis=1)


def layered(field, points, frequency, amplitude, time, seed, octaves=1, lacunarity=2, gain=0.5):
    scales, weights = lacunarity ** np.arange(octaves), gain ** np.arange(octaves)
    layers = [field(seeded(seed, k), points.astype(float) * frequency * s, time * s) for k, s in enumerate(scales)]
    return amplitude * np.tensordot(weights / weights.sum(), layers, 1)


def check(case, field, settings):
    position = case.sample()
    result = case.run(position=position, **settings)
    expected = layered(field, position.array, **settings).astype(np.float32)
    np.testing.assert_allclose(result, expected, atol=2e-5, strict=True)


@oracle("noise.perlin")
def perlin_noise(case):
    check(case, noise, SETTINGS)
    position = case.sample(low=-50, high=50)
    assert (abs(case.run(position=position)) <= 1).all()
    assert not case.run(position=Typed(position.type, position.array.round()), time=3.0).any()


@oracle("noise.fractal")
def fractal_noise(case):
    check(case, noise, SETTINGS | OCTAVES)


@oracle("noise.curl")
def curl_noise(case):
    check(case, flow, SETTINGS | OCTAVES)
    position, step = case.sample(), 1e-3
    divergence = 0
    for axis, shift in enumerate(np.eye(position.array.shape[1]) * step):
        ahead, behind = (
            case.run(position=Typed(position.type, position.array + way), **SETTINGS) for way in (shift, -shift)
        )
        divergence += (ahead - behind)[:, axis] / (2 * step)
    np.testing.assert_allclose(divergence, 0, atol=0.01)  # each of its terms is about 3
