import pytest
import torch

from marl.ops.patches import WIDTH, patch_features, plain_patch_features


@pytest.mark.parametrize(("shape", "side"), [((20, 20, 6), 4), ((9, 11, 1), 3), ((2, 1, 3), 1)])
@pytest.mark.parametrize("share_set", [0, 0.1, 1])
def test_the_kernel_equals_the_convolution(shape, side, share_set):
    torch.manual_seed(0)
    size = 2, 3, 2, *shape
    images = torch.randint(1, 256, size, dtype=torch.uint8) * (torch.rand(size) < share_set)
    weights = torch.randn(WIDTH, shape[-1], side, side), torch.randn(WIDTH)
    weights = [weight.requires_grad_() for weight in weights]
    ours, theirs = patch_features(images, *weights), plain_patch_features(images, *weights)
    assert "Differentiable" in ours.grad_fn.name()
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
    pull = torch.randn_like(ours)
    gradients = (torch.autograd.grad((x * pull).sum(), weights) for x in (ours, theirs))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_a_patch_by_hand():
    image = torch.zeros(1, 1, 3, 3, 2, dtype=torch.uint8)
    image[..., 0, 1, 1], image[..., 2, 0, 0] = 255, 51
    weight = torch.arange(8.0).view(2, 2, 2).expand(WIDTH, -1, -1, -1) + 1
    features = patch_features(image, weight, torch.full((WIDTH,), -0.1))
    assert features.view(4, WIDTH)[:, 0].tolist() == pytest.approx([6 - 0.1, 0, 0.2 - 0.1, 0])
