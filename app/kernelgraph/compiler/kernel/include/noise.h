// Perlin noise and its curl, for numbers and vectors. They round as Warp's own do.

namespace kg {

template <class U> KG_INLINE U permuted(U state) {  // the PCG hash
    state = state * 747796405u + 2891336453u;
    state = ((state >> ((state >> 28) + 4u)) ^ state) * 277803737u;
    return (state >> 22) ^ state;
}

template <int N, class F> struct Noise {
    typedef Like<uint32, F> U;
    F within[N], value, slopes[N];
    U hashes[N][2];  // of the cell's two sides on each axis

    WP_FORCEINLINE void place(int axis, F x, Like<int32, F> low, Like<int32, F> high) {
        const uint32 primes[] = {73856093, 19349663, 53471161, 10000019};
        within[axis] = x - floor(x);
        hashes[axis][0] = cast<uint32>(low) * primes[axis], hashes[axis][1] = cast<uint32>(high) * primes[axis];
    }
    WP_FORCEINLINE void place(int axis, F x) {
        const auto cell = cast<int32>(floor(x));
        place(axis, x, cell, cast<int32>(cast<uint32>(cell) + 1u));
    }
    template <class I> WP_FORCEINLINE void place(int axis, F x, I period) {
        const I cell = mod(cast<int32>(floor(x)), period);
        place(axis, x, cell, mod(cell + 1, period));
    }

    // Each loop goes over all the corners, so that the processor works on several at once.
    template <bool HAS_SLOPES> __attribute__((noinline)) void evaluate(U seed) {
        U states[1 << N];
        F corners[1 << N][N + 1];  // the slopes, and then the value
        _Pragma("nounroll") for (int c = 0; c < 1 << N; ++c) {
            states[c] = hashes[N - 1][c >> (N - 1)] + seed;
            _Pragma("unroll") for (int k = 0; k < N - 1; ++k) states[c] ^= hashes[k][c >> k & 1];
        }
        _Pragma("nounroll") for (int k = 0; k < N; ++k)
            _Pragma("nounroll") for (int c = 0; c < 1 << N; ++c) {
                const F unit = cast<float>(cast<int32>((states[c] = permuted(states[c])) >> 8)) * 0x1p-24f;
                corners[c][k] = N == 1 ? 2.0f * unit - 1.0f : unit - 0.5f;
            }
        _Pragma("nounroll") for (int c = 0; c < 1 << N; ++c) {
            F *own = corners[c], square = 0, total = -0.0f;
            _Pragma("unroll") for (int k = 0; k < N; ++k) square += own[k] * own[k];
            const F length = sqrt(square);
            _Pragma("unroll") for (int k = 0; k < N; ++k) {
                if (N > 1) own[k] = length > 0.0f ? own[k] / length : F(0);
                total += (within[k] - float(c >> k & 1)) * own[k];
            }
            own[N] = total;
        }
        _Pragma("nounroll") for (int axis = 0; axis < N; ++axis) {  // the pairs along it are blended
            const F t = within[axis], share = t * t * t * (t * (t * 6.0f - 15.0f) + 10.0f);
            const F rate = 30.0f * t * t * (t * (t - 2.0f) + 1.0f);
            _Pragma("nounroll") for (int c = 0; c < 1 << (N - 1 - axis); ++c) {
                const F *low = corners[2 * c], *high = corners[2 * c + 1], rise = high[N] - low[N];
                _Pragma("unroll") for (int k = 0; k < N * HAS_SLOPES; ++k)
                    corners[c][k] = (high[k] - low[k]) * share + rise * rate * float(k == axis) + low[k];
                corners[c][N] = rise * share + low[N];
            }
        }
        _Pragma("unroll") for (int k = 0; k < N; ++k) slopes[k] = corners[0][k];
        value = corners[0][N];
    }
};

// Each takes its results, and then its arguments.
template <int N, class F, class U, class... Rest> KG_INLINE void noise(F& result, U seed, Rest... rest) {
    Noise<N, F> noise;
    int axis = 0;
    (noise.place(axis++, rest), ...);
    noise.template evaluate<false>(seed), result = noise.value;
}

template <int N, class F, class U, class... Rest> KG_INLINE void pnoise(F& result, U seed, Rest... rest) {
    Noise<N, F> noise;
    const U words[] = {bits<uint32>(rest)...};  // the position, and then the periods
    _Pragma("unroll") for (int k = 0; k < N; ++k) noise.place(k, bits<float>(words[k]), bits<int32>(words[N + k]));
    noise.template evaluate<false>(seed), result = noise.value;
}

template <int N, class F, class U> KG_INLINE void curl(F (&sums)[3][N], U seed, const F* at, U octaves, F lacunarity, F gain) {
    Noise<N, F> noise;
    F frequency = 1, amplitude = 1;
    _Pragma("nounroll") for (uint32 octave = 0; any(octave < octaves); ++octave, frequency *= lacunarity, amplitude *= gain) {
        _Pragma("unroll") for (int k = 0; k < N; ++k) noise.place(k, frequency * at[k]);
        _Pragma("nounroll") for (int field = 0; field < (N == 2 ? 1 : 3); ++field) {
            if (field) seed = permuted(seed + permuted(field == 1 ? 10019689u : 13112221u));
            noise.template evaluate<true>(seed);
            _Pragma("unroll") for (int k = 0; k < N; ++k)
                sums[field][k] = octave < octaves ? sums[field][k] + amplitude * noise.slopes[k] : sums[field][k];
        }
    }
}

template <int N, class F, class U> KG_INLINE void curlnoise(F& u, F& v, U seed, F x, F y, U octaves, F lacunarity, F gain) {
    F sums[3][N] = {}, at[] = {x, y};
    curl(sums, seed, at, octaves, lacunarity, gain), u = -sums[0][1], v = sums[0][0];
}

template <int N, class F, class U, class... Rest> KG_INLINE void curlnoise(F& u, F& v, F& w, U seed, Rest... rest) {
    F sums[3][N] = {}, given[] = {bits<float>(rest)...};
    curl(sums, seed, given, bits<uint32>(given[N]), given[N + 1], given[N + 2]);
    u = sums[2][1] - sums[1][2], v = sums[0][2] - sums[2][0], w = sums[1][0] - sums[0][1];
}

}  // namespace kg
