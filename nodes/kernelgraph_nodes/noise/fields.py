"""Smooth random fields, as functions of position and time. Warp has them in single precision only."""

from typing import Annotated, TypeAlias

import warp as wp

from kernelgraph import Port, T, node

POSITIONS = ("vec3", "vec2", "vec4")

Position: TypeAlias = Annotated[T, Port("Where to sample it. A number stands for every component.")]
Frequency: TypeAlias = Annotated[float, Port("Cells of the pattern per unit of distance.", soft_min=0, soft_max=20)]
Amplitude: TypeAlias = Annotated[float, Port("Multiplies the result.", soft_min=0, soft_max=4)]
Time: TypeAlias = Annotated[
    float, Port("Changes the pattern smoothly, and wholly in about 1.", soft_min=0, soft_max=10)
]
Seed: TypeAlias = Annotated[int, Port("Each seed gives another pattern.", soft_min=0, soft_max=100)]
Octaves: TypeAlias = Annotated[int, Port("How many layers of ever finer detail.", min=1, max=16, soft_max=8)]
Lacunarity: TypeAlias = Annotated[float, Port("Each octave's frequency over the last one's.", min=1, max=8, soft_max=4)]
Gain: TypeAlias = Annotated[float, Port("Each octave's weight over the last one's: the roughness.", min=0, max=1)]


def gradient_noise(state: wp.uint32, point: T, time: float) -> float:
    """Time is one more dimension, where Warp has one."""
    if wp.static(wp.vec2 == T):
        return wp.noise(state, wp.vec3(point.x, point.y, time))
    elif wp.static(wp.vec3 == T):
        return wp.noise(state, wp.vec4(point.x, point.y, point.z, time))
    else:
        return wp.noise(state, point + wp.vec4(0.0, 0.0, 0.0, time))


def swirl(state: wp.uint32, point: T, time: float) -> T:
    if wp.static(wp.vec2 == T):
        # Warp's flat curl has no time. The sum of two fields that slide past each other has no divergence either.
        drift = wp.vec2(0.4, 0.3) * time
        other = wp.rand_init(int(state))
        return (wp.curlnoise(state, point + drift) + wp.curlnoise(other, point - drift)) * wp.sqrt(0.5)
    else:
        return wp.curlnoise(state, wp.vec4(point.x, point.y, point.z, time))


@node("noise.perlin", title="Perlin Noise", dtypes=POSITIONS, synonyms=["gradient noise"])
def perlin(
    position: Position = 0.0, frequency: Frequency = 1.0, amplitude: Amplitude = 1.0, time: Time = 0.0, seed: Seed = 0
) -> float:
    """Smooth random values between -1 and 1, and mostly within ±0.5.

    They are 0 wherever position × frequency and time are all whole numbers.
    """
    return amplitude * gradient_noise(wp.rand_init(seed, 0), position * frequency, time)


@node("noise.fractal", title="Fractal Noise", dtypes=POSITIONS, synonyms=["fbm", "turbulence", "clouds"])
def fractal(
    position: Position = 0.0,
    frequency: Frequency = 1.0,
    amplitude: Amplitude = 1.0,
    time: Time = 0.0,
    seed: Seed = 0,
    octaves: Octaves = 4,
    lacunarity: Lacunarity = 2.0,
    gain: Gain = 0.5,
) -> float:
    """Noise with detail at many scales (fBm), for clouds and terrain.

    It is the weighted mean of octaves of Perlin noise, so it varies less: mostly within ±0.3 by default. Finer octaves
    change faster with time.
    """
    total, weights = float(0.0), float(0.0)
    for octave in range(octaves):
        scale, weight = lacunarity ** float(octave), gain ** float(octave)
        total += weight * gradient_noise(wp.rand_init(seed, octave), position * frequency * scale, time * scale)
        weights += weight
    return amplitude * total / weights


@node("noise.curl", title="Curl Noise", dtypes=("vec3", "vec2"), synonyms=["flow", "vortex"], backward=False)
def curl(
    position: Position = 0.0,
    frequency: Frequency = 1.0,
    amplitude: Amplitude = 1.0,
    time: Time = 0.0,
    seed: Seed = 0,
    octaves: Octaves = 1,
    lacunarity: Lacunarity = 2.0,
    gain: Gain = 0.5,
) -> T:
    """Swirling velocities with no divergence: particles that follow them neither gather nor thin out.

    The speed is about the amplitude, whatever the frequency. Octaves are averaged as in Fractal Noise.
    """
    total, weights = T(0.0), float(0.0)
    for octave in range(octaves):
        scale, weight = lacunarity ** float(octave), gain ** float(octave)
        total += weight * swirl(wp.rand_init(seed, octave), position * frequency * scale, time * scale)
        weights += weight
    return amplitude * total / weights
