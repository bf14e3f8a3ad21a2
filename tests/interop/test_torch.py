"""`kg.torch_function`, against PyTorch's own operations."""

import gc
import pickle

import pytest

import kernelgraph as kg
from interop_graphs import WAVE_INPUTS, WAVE_OUTPUTS, N, growth, lift, positive, seen, wave, wave_in
from support import blocks

torch = pytest.importorskip("torch")
assert_close = torch.testing.assert_close


@pytest.fixture(scope="module")
def f():
    return kg.torch_function(wave(), WAVE_INPUTS, WAVE_OUTPUTS)


def arguments(n=N, seed=0, device="cpu"):
    x, gain, shift = (
        torch.rand(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed + k)).to(device)
        for k, shape in enumerate([n, (), n])
    )
    return x.requires_grad_(), gain.requires_grad_(), shift


def loss(outputs):
    return (outputs[0] ** 2).sum() + outputs[1].sum()


def gradients(function, given):
    return torch.autograd.grad(loss(function(*given)), given[:2])


def plain(*given):
    return wave_in(torch, *given)


def test_values_and_gradients_from_one_forward_pass(f, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA build of PyTorch")
    given = arguments(device=device)
    y, z, sign = f(*given)
    assert_close((y, z, sign.bool()), plain(*given))
    assert (sign.dtype, sign.requires_grad) == (torch.int32, False)
    given = arguments(seed=1, device=device)
    seen.arrays.clear()
    assert_close(gradients(f, given), gradients(plain, given))
    assert len(seen.arrays) == 1


@pytest.mark.parametrize("n", [4, N])
def test_gradcheck(f, n):
    assert torch.autograd.gradcheck(f, arguments(n), fast_mode=n == N)


def test_memory_is_shared_both_ways(f):
    from kernelgraph.export.function import Pass

    given = arguments()
    y = f(*given)[0]
    assert seen.arrays[-1] == given[2].data_ptr()
    forward = y.grad_fn.call.forward()
    assert isinstance(forward, Pass) and forward.outputs["y", ""].address == y.data_ptr()


def test_several_passes_are_alive_at_once(f):
    def chain(function):
        x, gain, shift = arguments()
        total = loss(function(function(function(x, gain, shift)[0], gain, shift)[0][:7], 2 * gain, shift[:7]))
        return [torch.autograd.grad(total, (x, gain), retain_graph=True) for _ in range(2)]

    assert_close(chain(f), chain(plain))


def test_an_optimiser_changes_the_arguments_in_place(f):
    def trained(function):
        given = arguments()
        losses = []
        for _ in range(3):
            losses.append(loss(function(*given)))
            losses[-1].backward()  # which adds to the earlier gradients, in their memory
            with torch.no_grad():
                for tensor in given[:2]:
                    tensor -= 1e-4 * tensor.grad
        return given, losses

    assert_close(trained(f), trained(plain))


@pytest.mark.parametrize("changed", ["argument", "result"])
def test_a_change_to_shared_memory_is_refused(f, changed):
    given = arguments()
    y = f(*given)[0]
    (given[2] if changed == "argument" else y).add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_results_are_the_callers_to_change():
    f = kg.torch_function(growth(), ["x"], ["y", "again", "same", "fixed"])
    x = torch.ones(N)
    for _ in range(2):
        results = f(x)
        for result in results:
            result += 1
        assert_close((x, *results), (torch.ones(N), x * 9, x * 9, x * 2, torch.arange(N) + 1.0))
    x.requires_grad_()
    seed = torch.ones(N)
    for _ in range(3):
        f(x)[2].backward(seed)
    assert_close((seed, x.grad), (torch.ones(N), torch.full((N,), 3.0)))


def test_a_pass_is_freed_with_the_saved_tensors(f):
    y = f(*arguments())[0]
    forward = y.grad_fn.call.forward
    y.sum().backward(retain_graph=True)
    assert forward()
    y.sum().backward()
    gc.collect()
    assert not forward()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16, torch.bfloat16])
def test_frames_and_other_precisions_and_strides(dtype):
    f = kg.torch_function(growth(), ["x", "rate"], ["y"], frames=2)
    x, rate = torch.ones(2 * N, dtype=dtype, requires_grad=True), torch.tensor([2.0], requires_grad=True)
    y = f(x[::2], rate)
    y.sum().backward()
    assert_close((y, rate.grad), (torch.full((N,), 4.0), torch.tensor([4.0 * N])))
    assert_close(x.grad, torch.tensor([4, 0] * N, dtype=dtype))
    assert_close(f([1, 2], 3.0), torch.tensor([9.0, 18.0]))
    assert f(x[:0], rate).shape == (0,)


def test_a_list_of_tensors_keeps_their_gradients_and_a_function_can_be_pickled():
    f, a = pickle.loads(pickle.dumps(kg.torch_function(growth(), ["x"], ["y"]))), torch.tensor(2.0, requires_grad=True)
    f([a, 1, a * a]).sum().backward()
    assert a.grad == 8 * (1 + 4)


def test_bundles_are_dicts():
    points, size = torch.rand(N, 3, requires_grad=True), torch.tensor(3.0, requires_grad=True)
    f = kg.torch_function(lift(), ["k.geo", "k.size"], ["k.geo"])
    geo = f({"points": points, "ids": torch.arange(N)}, size)
    geo["points"].sum().backward()
    assert_close(geo, {"points": 3 * points, "ids": torch.arange(N)})
    assert_close((points.grad, size.grad), (torch.full((N, 3), 3.0), points.sum()))
    with pytest.raises(kg.Error, match="points"):
        f({}, size)


def test_sizes_may_depend_on_the_numbers():
    f = kg.torch_function(positive(), ["x"], ["y"])
    for x in torch.tensor([[1.0, -2.0, 3.0], [-1.0, 2.0, -3.0]], requires_grad=True):
        assert_close((y := f(x)), x[x > 0])
        assert_close(torch.autograd.grad(y.sum(), x)[0], (x > 0).float())


def test_checkpointing_and_func_grad(f):
    from torch.utils.checkpoint import checkpoint

    given = arguments()
    expected = gradients(plain, given)
    assert_close(gradients(lambda *given: checkpoint(f, *given, use_reentrant=False), given), expected)
    assert_close(torch.func.grad(lambda *given: loss(f(*given)), (0, 1))(*given), expected)


def test_mistakes(f):
    x, gain, shift = arguments()
    for call, message in [
        (lambda: kg.torch_function("wave.kgraph", ["x"], ["y"]), "use kg.load"),
        (lambda: kg.torch_function(wave(), ["gian"], ["y"]), "did you mean 'gain'"),
        (lambda: kg.torch_function(wave(), ["x"], ["sing"]), "did you mean 'sign'"),
        (lambda: kg.torch_function(wave(), ["x", "x.value"], ["y"]), "only once"),
        (lambda: kg.torch_function(wave(), [x], ["y"]), "a list of names"),
        (lambda: f(x), r"one argument for each input \(x, gain, shift\), but got 1"),
        (lambda: f(x.reshape(2, -1), gain, shift), r"'x'.*expected double\[\]"),
        (lambda: f(x, gain, shift[:5]), "node 'k', line"),
        (lambda: f(x, gain, shift.clone().requires_grad_())[0].sum().backward(), "node 'spy'"),
        (lambda: torch.autograd.grad(f(x, gain, shift)[0].sum(), x, create_graph=True)[0].sum().backward(), "first"),
    ]:
        with pytest.raises(kg.Error, match=message):
            call()
    assert_close(gradients(f, (x, gain, shift)), gradients(plain, (x, gain, shift)))


def test_the_manual(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = blocks("docs/from-python.md", "python")
    exec(code[2] + code[3], names := {"kg": kg})
    assert_close(names["angle"].grad, 2 * names["angle"].cos())
