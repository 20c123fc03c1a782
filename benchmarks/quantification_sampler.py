"""The paper's model, log-ratio by log-ratio, sampled by NumPyro. Runs in an environment of its own.

Usage: python quantification_sampler.py IN.npz OUT.npz
"""

import sys
import time

import jax
import numpy as np
import numpyro
from numpyro import distributions as dist
from numpyro.infer import MCMC, NUTS

numpyro.enable_x64()


def model(cell, x, y, counts, sums):
    tau = numpyro.sample("tau", dist.HalfNormal(5))
    delta = numpyro.sample("delta", dist.ImproperUniform(dist.constraints.positive, (), ()))
    with numpyro.plate("cells", len(counts)):
        sigma = numpyro.sample("sigma", dist.InverseGamma(2, tau))
        # A change of variables, with its Jacobian, that spares the sampler the funnel of small cells.
        z = numpyro.sample("z", dist.ImproperUniform(dist.constraints.real, (), ()))
        slopes = counts + delta * sums[0]
        scale = sigma * counts**0.5 / slopes
        beta = sums[1] / slopes + z * scale
        numpyro.factor("prior", dist.Normal(0, 10).log_prob(beta) + jax.numpy.log(scale))
        numpyro.deterministic("change", beta * (1 + delta))
    numpyro.sample("y", dist.Normal(beta[cell] * (1 + delta * x), sigma[cell]), obs=y)


def sample(cell, x, y, iterations):
    start = time.process_time()
    chain = MCMC(NUTS(model), num_warmup=iterations // 2, num_samples=iterations // 2, progress_bar=False)
    chain.run(jax.random.key(0), cell, x, y, np.bincount(cell), (np.bincount(cell, x), np.bincount(cell, y)))
    return {
        name: np.asarray(draws) for name, draws in chain.get_samples().items()
    }, time.process_time() - start


if __name__ == "__main__":
    given = np.load(sys.argv[1])
    for _ in range(2):  # the first also loads JAX
        _, compiling_s = sample(given["cell"], given["x"], given["y"], 4)
    draws, seconds = sample(given["cell"], given["x"], given["y"], 2000)
    np.savez(sys.argv[2], change=draws["change"], seconds=seconds - compiling_s)
