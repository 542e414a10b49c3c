"""cfg/unet.cfg, through `forward`, gives what the same network gives in PyTorch."""

import numpy as np
import pytest

import yolocl
from tests.support.cfg_text import weights_bytes
from tests.support.devices import BACKENDS, device_for
from yolocl.util.paths import data_folder

torch = pytest.importorskip("torch")
nn = torch.nn


def block(channels, filters):
    halves = [(nn.Conv2d(c, filters, 3, padding=1, bias=False), nn.BatchNorm2d(filters)) for c in (channels, filters)]
    return nn.Sequential(*halves[0], nn.ReLU(), *halves[1], nn.ReLU())


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.ModuleList(block(*sizes) for sizes in [(3, 16), (16, 32), (32, 64), (64, 128)])
        self.bottom = block(128, 256)
        self.up = nn.ModuleList(block(3 * filters, filters) for filters in (128, 64, 32, 16))
        self.mask = nn.Conv2d(16, 1, 1)

    def forward(self, x):
        skips = []
        for step in self.down:
            skips.append(step(x))
            x = nn.functional.max_pool2d(skips[-1], 2)
        x = self.bottom(x)
        for step in self.up:
            x = step(torch.cat([nn.functional.interpolate(x, scale_factor=2), skips.pop()], dim=1))
        return torch.sigmoid(self.mask(x))


def darknet_values(net):
    convs = [module for module in net.modules() if isinstance(module, nn.Conv2d)]
    norms = [module for module in net.modules() if isinstance(module, nn.BatchNorm2d)]
    parts = []
    for conv, norm in zip(convs[:-1], norms, strict=True):
        parts += [norm.bias, norm.weight, norm.running_mean, norm.running_var, conv.weight]
    return torch.cat([part.flatten() for part in (*parts, net.mask.bias, net.mask.weight)]).numpy()


@pytest.mark.parametrize("backend", BACKENDS)
@torch.no_grad()
def test_unet(backend, tmp_path):
    torch.manual_seed(0)
    net, x = UNet(), torch.rand(2, 3, 32, 48)
    for norm in (module for module in net.modules() if isinstance(module, nn.BatchNorm2d)):
        norm.weight.uniform_(0.5, 1.5)
        norm.bias.uniform_(-0.3, 0.3)
        norm.momentum = 1
    net(x)  # sets the running statistics
    want = net.eval()(x).numpy()
    (tmp_path / "unet.weights").write_bytes(weights_bytes(darknet_values(net)))
    files = data_folder("cfg") / "unet.cfg", tmp_path / "unet.weights"
    with yolocl.load(*files, size=(48, 32), device=device_for(backend).index, backend=backend) as model:
        (got,) = model.forward(x.numpy())
    assert np.ptp(want) > 0.3
    np.testing.assert_allclose(got, want, rtol=0, atol=1e-4)
