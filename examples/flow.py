"""A small normalizing flow: a Gaussian, bent by learned maps until it fits a banana.

Run it with `python examples/flow.py`. It needs PyTorch.
"""

import torch

import covary as cv


def coupling(network, moved):
    """Scales and shifts one coordinate by a function of the other, so that it can be undone."""
    mask = torch.eye(2)[moved]

    def amounts(points):
        log_scale, shift = network(points[..., 1 - moved, None]).split(1, dim=-1)
        return mask * torch.tanh(log_scale), mask * shift

    def forward(x):
        log_scale, shift = amounts(x)
        return x * log_scale.exp() + shift

    def inverse(y):
        log_scale, shift = amounts(y)
        return (y - shift) / log_scale.exp()

    return cv.maps.Map(forward, inverse, lambda x: amounts(x)[0].sum(dim=-1))


def banana(n):
    """Draws from a bent Gaussian, and their true log densities."""
    straight = cv.Gaussian(torch.zeros(2), sd=[1, 0.3])
    x = straight.sample(n)
    return torch.stack([x[:, 0], x[:, 1] + x[:, 0] ** 2], dim=1), straight.logpdf(x)


def main(steps=400):
    """The mean log density of new points under a Gaussian, under the flow, and in truth."""
    torch.manual_seed(0)
    (train, _), (test, truth) = banana(1000), banana(1000)
    networks = torch.nn.ModuleList(
        torch.nn.Sequential(torch.nn.Linear(1, 16), torch.nn.SiLU(), torch.nn.Linear(16, 2))
        for _ in range(3)
    )
    layers = [coupling(network, moved=1 - i % 2) for i, network in enumerate(networks)]
    flow = cv.Transformed(cv.Gaussian(torch.zeros(2), sd=1), layers)

    optimizer = torch.optim.Adam(networks.parameters(), lr=0.02)
    for _ in range(steps):
        optimizer.zero_grad()
        (-flow.logpdf(train).mean()).backward()
        optimizer.step()

    gaussian = cv.Gaussian(train.mean(dim=0), cov=train.T.cov())
    return [scores.mean().item() for scores in (gaussian.logpdf(test), flow.logpdf(test), truth)]


if __name__ == "__main__":
    print("Mean log density: Gaussian {:.2f}, flow {:.2f}, truth {:.2f}".format(*main()))
