import pytest
import torch

from marl import Sensor
from marl.core.backend import accelerate
from marl.nets.encoders import PATCH_FEATURES, PatchEncoder


@pytest.mark.parametrize("shape", [(20, 20, 6), (9, 11, 1), (2, 1, 3)])
@pytest.mark.parametrize("share_set", [0, 0.1, 1])
def test_the_kernel_equals_the_convolution(shape, share_set):
    torch.manual_seed(0)
    size, encoder = (2, 3, 2, *shape), PatchEncoder(Sensor("obs", shape, "image", "uint8"), 4)
    images = torch.randint(1, 256, size, dtype=torch.uint8) * (torch.rand(size) < share_set)
    weights = [torch.nn.init.normal_(weight) for weight in (encoder.weight, encoder.bias)]
    theirs = encoder.patch_features(images)
    accelerate(encoder)
    ours = encoder.patch_features(images)
    assert "Differentiable" in ours.grad_fn.name()
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
    pull = torch.randn_like(ours)
    gradients = (torch.autograd.grad((x * pull).sum(), weights) for x in (ours, theirs))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_an_edited_number_of_features_takes_effect(monkeypatch):
    monkeypatch.setattr("marl.nets.encoders.PATCH_FEATURES", 24)
    encoder = PatchEncoder(Sensor("obs", (5, 5, 1), "image", "uint8"), 4)
    assert "16 features" in accelerate(encoder).declined["PatchEncoder.patch_features"]
    assert encoder.patch_features(torch.ones(1, 1, 5, 5, 1, dtype=torch.uint8)).shape[-1] == 25 * 24


@pytest.mark.parametrize("backend", ["auto", "torch"])
def test_a_patch_by_hand(backend):
    encoder = PatchEncoder(Sensor("obs", (3, 3, 2), "image", "uint8"), 4)
    encoder.weight.data = torch.arange(8.0).view(2, 2, 2).expand(PATCH_FEATURES, -1, -1, -1) + 1
    encoder.bias.data -= 0.1
    accelerate(encoder, backend)
    image = torch.zeros(1, 1, 3, 3, 2, dtype=torch.uint8)
    image[..., 0, 1, 1], image[..., 2, 0, 0] = 255, 51
    features = encoder.patch_features(image).view(4, PATCH_FEATURES)
    assert features[:, 0].tolist() == pytest.approx([6 - 0.1, 0, 0.2 - 0.1, 0])
