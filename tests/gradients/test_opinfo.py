"""torch's own samples for its products, forward and backward."""

import pytest

import gemmary

pytest.importorskip("expecttest")
OPERATIONS = ("mm", "bmm", "mv", "matmul", "addmm", "baddbmm", "nn.functional.linear")


def ours(name, device, first, *others, **keywords):
    if name == "nn.functional.linear":
        weight, bias = *others, *[keywords.get("bias")] * (2 - len(others))
        return gemmary.matmul(first, weight.t(), c=bias, device=device)
    if name in ("addmm", "baddbmm"):
        return gemmary.matmul(*others, c=first, device=device, **keywords)
    return gemmary.matmul(first, *others, device=device)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_torchs_samples(dtype, torch, device):
    from torch.testing._internal.common_methods_invocations import op_db

    infos = [each for each in op_db if each.name in OPERATIONS]
    assert {each.name for each in infos} == {*OPERATIONS}
    place, count = torch.get_default_device(), 0
    for info in infos:
        for sample in info.sample_inputs(place, getattr(torch, dtype)):
            operands = [each.requires_grad_() for each in (sample.input, *sample.args)]
            expected = info(*operands, **sample.kwargs)
            actual = ours(info.name, device, *operands, **sample.kwargs)
            incoming = torch.randn_like(expected)
            found = [(r, torch.autograd.grad(r, operands, incoming)) for r in (actual, expected)]
            torch.testing.assert_close(*found, msg=lambda said, s=sample: f"{s}: {said}")
            count += 1
    assert count > 50
