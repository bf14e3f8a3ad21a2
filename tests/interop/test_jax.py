"""`kg.jax_function`, against JAX's own operations."""

import copy
import gc

import numpy as np
import pytest

import kernelgraph as kg
from interop_graphs import WAVE_INPUTS, WAVE_OUTPUTS, N, growth, lift, positive, seen, wave, wave_in
from support import blocks

jax = pytest.importorskip("jax")
jnp = jax.numpy
either = pytest.mark.parametrize("maybe_jit", [lambda function: function, jax.jit], ids=["eager", "jit"])


@pytest.fixture(autouse=True)
def doubles():
    jax.config.update("jax_enable_x64", True)
    yield
    jax.config.update("jax_enable_x64", False)


@pytest.fixture(scope="module")
def f():
    return kg.jax_function(wave(), WAVE_INPUTS, WAVE_OUTPUTS)


def assert_close(got, expected, rtol=1e-9):
    assert jax.tree.structure(got) == jax.tree.structure(expected)
    for a, b in zip(jax.tree.leaves(got), jax.tree.leaves(expected), strict=True):
        assert isinstance(a, jax.Array) and a.shape == np.shape(b)
        np.testing.assert_allclose(a, b, rtol=rtol)


def arguments(n=N, seed=0):
    random = np.random.default_rng(seed).random
    return jnp.asarray(random(n)), jnp.asarray(random()), jnp.asarray(random(n))


@jax.jit
def total(y, z):
    return (y**2).sum() + z.sum()


def loss(function):
    def loss(*given):
        return total(*function(*given)[:2])

    return loss


@jax.jit
def plain(*given):
    return wave_in(jnp, *given)


theirs = jax.jit(jax.value_and_grad(loss(plain), (0, 1)))


@either
def test_values_and_gradients_from_one_forward_pass(f, maybe_jit):
    assert_close(maybe_jit(f)(*arguments()), plain(*arguments()))
    ours = maybe_jit(jax.value_and_grad(loss(f), (0, 1)))
    assert_close(ours(*arguments(seed=1)), theirs(*arguments(seed=1)))
    seen.arrays.clear()
    assert_close(ours(*arguments(seed=2)), theirs(*arguments(seed=2)))
    assert len(seen.arrays) == 1


def test_the_gradient_of_a_compiled_function(f):
    assert_close(jax.grad(loss(jax.jit(f)))(*arguments()), theirs(*arguments())[1][0])


def test_concrete_arrays_are_shared_and_the_pullback_owns_the_pass():
    f, (x, gain, shift) = (
        kg.jax_function(wave(), WAVE_INPUTS, ["y"]),
        arguments(n := 10_000),
    )  # large arrays are aligned
    seen.arrays.clear()
    y, pullback = jax.vjp(lambda x: f(x, gain, shift), x)
    assert [each.outputs["y", ""].address for each in f._passes._alive.values()] == [y.unsafe_buffer_pointer()]
    slopes = np.asarray(gain) * np.cos(np.asarray(x) * np.asarray(gain))
    assert_close(pullback(np.ones(n)), (slopes,))
    assert_close(jax.vmap(pullback)(np.ones((2, n))), (np.stack([slopes, slopes]),))
    assert seen.arrays == [shift.unsafe_buffer_pointer()]
    del pullback
    f(x, gain, shift)
    gc.collect()
    assert not f._passes._alive


def test_jacobians_and_batches(f):
    x, gain, shift = arguments(4)

    def both(function):
        jacobian = jax.jacrev(lambda x: function(x, gain, shift)[:2])
        batched = jax.vmap(jax.grad(loss(function)), (0, None, None))
        return jax.jit(lambda x: (jacobian(x), batched(jnp.stack([x, 2 * x, 3 * x]), gain, shift)))(x)

    assert_close(both(f), both(plain))


def test_a_scan_whether_or_not_its_passes_fit_in_memory(f, monkeypatch):
    x, gain, shift = arguments()

    def scanned(function, wrap=lambda step: step):
        def last(x, gain):
            return jax.lax.scan(wrap(lambda x, _: (function(x, gain, shift)[0] + x, None)), x, length=6)[0].sum()

        return jax.jit(jax.grad(last, (0, 1)))(x, gain)

    seen.arrays.clear()
    assert_close(scanned(f), expected := scanned(plain))
    assert len(seen.arrays) == 6 + 1  # one finds the shapes
    monkeypatch.setattr("kernelgraph.export.jax_function._WAITING_BYTES", 0)
    assert_close(scanned(f), expected)
    assert_close(scanned(f, jax.checkpoint), expected)
    assert len(f._passes._waiting) <= 1


def test_with_doubles_only_for_a_while_or_not_at_all(f):
    jax.config.update("jax_enable_x64", False)
    with jax.enable_x64(True):
        given = arguments(200_000)  # enough for JAX to run it on another thread
        assert_close(jax.jit(lambda x: f(jnp.sort(x), *given[1:]))(given[0]), plain(np.sort(given[0]), *given[1:]))
    ours = jax.jit(jax.value_and_grad(loss(f), (0, 1)))(*arguments())
    assert_close(ours, theirs(*arguments()), rtol=1e-4)
    assert {leaf.dtype for leaf in jax.tree.leaves(ours)} == {np.dtype("float32")}


@either
def test_frames_constants_and_bundles(maybe_jit):
    grown, x = kg.jax_function(growth(), ["x", "rate"], ["y"]), jnp.ones(N, jnp.bfloat16)
    assert_close(maybe_jit(jax.grad(lambda x: grown(x, 2.0).sum()))(x).astype(float), np.full(N, 8))
    assert_close(maybe_jit(jax.grad(lambda rate: grown(np.ones(2), rate).sum()))(2.0), 24)
    assert_close(maybe_jit(jax.grad(lambda a: copy.deepcopy(grown)([a, 1.0, a], 2.0).sum()))(2.0), 16)
    lifted, geo = (
        kg.jax_function(lift(), ["k.geo", "k.size"], ["k.geo"]),
        {"points": jnp.ones((N, 3)), "ids": jnp.arange(N)},
    )
    assert_close(maybe_jit(lifted)(geo, 3.0), geo | {"points": 3 * geo["points"]})
    slope = jax.grad(lambda points: lifted(geo | {"points": points}, 3.0)["points"].sum())
    assert_close(maybe_jit(slope)(geo["points"]), np.full((N, 3), 3))


def test_sizes_may_depend_on_the_numbers_only_outside_jit():
    f, x = kg.jax_function(positive(), ["x"], ["y"]), jnp.array([1.0, -2.0, 3.0])
    assert_close((f(x), jax.grad(lambda x: f(x).sum())(x)), (np.array([1, 3]), np.array([1, 0, 1])))
    with pytest.raises(Exception, match="the shape of 'y' depends on the numbers"):
        jax.jit(f)(-x).block_until_ready()


def test_mistakes(f):
    x, gain, shift = arguments()
    with pytest.raises(kg.Error, match=r"'x'.*expected double\[\]"):
        jax.jit(f)(x.reshape(2, -1), gain, shift)
    with pytest.raises(kg.Error, match="node 'spy'"):
        jax.grad(loss(f), 2)(x, gain, shift)


def test_the_manual(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = blocks("docs/from-python.md", "python")
    exec(code[2] + code[4], names := {"kg": kg})
    assert_close(names["slopes"], 2 * np.cos(np.linspace(0, 1, 1000)), rtol=1e-5)
