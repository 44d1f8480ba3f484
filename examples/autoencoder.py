"""A variational autoencoder on scikit-learn's 8 x 8 digits. It needs PyTorch and scikit-learn."""

import torch
from sklearn.datasets import load_digits
from torch import nn

import covary as cv

LATENT = 6


def train(steps: int = 1500) -> tuple[float, float]:
    """The loss on held-out digits, in nats an image, before and after training."""
    torch.manual_seed(0)
    images = torch.tensor(load_digits().data / 16, dtype=torch.float32)
    held_out, training = images[:300], images[300:]
    encoder = nn.Sequential(nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 2 * LATENT))
    decoder = nn.Sequential(nn.Linear(LATENT, 64), nn.Tanh(), nn.Linear(64, 64))
    prior = cv.Gaussian(torch.zeros(LATENT), sd=1)

    def loss(batch: torch.Tensor) -> torch.Tensor:
        mean, log_sd = encoder(batch).chunk(2, dim=-1)
        code = cv.Gaussian(mean, sd=log_sd.exp())  # one diagonal Gaussian for each image
        pixels = cv.Gaussian(decoder(code.sample()).sigmoid(), sd=0.2)  # gradients pass the draw
        return (code.kl(prior) - pixels.logpdf(batch)).mean()

    before = loss(held_out).item()
    optimizer = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], lr=0.01)
    for _ in range(steps):
        optimizer.zero_grad()
        loss(training[torch.randint(len(training), (128,))]).backward()
        optimizer.step()
    return before, loss(held_out).item()


if __name__ == "__main__":
    print("Held-out loss fell from {:.1f} to {:.1f} nats an image.".format(*train()))
