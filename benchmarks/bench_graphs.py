"""The Bayesian model against the same with a hidden value for each row; and large graphs.

Each Bayesian fit runs in a new process, so that both sides pay for their compilation.
"""

import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from timing import best_of

from causalgrid import Dag, fit_bayes
from causalgrid.simulate.families import FAMILIES


def ours(frame):
    return fit_bayes(FAMILIES.dag, frame).effect("M", "D").posterior.reshape(4, -1)


def by_rows(frame):
    import jax
    import numpyro
    from numpyro import distributions as dist

    def model(B1, B2, M, D):
        a1, a2, b, m = numpyro.sample("slopes", dist.Normal(0, 2.5).expand([4]))
        k, tau, sigma = numpyro.sample("scales", dist.Exponential(1).expand([3]))
        U = numpyro.sample("U", dist.Normal().expand([len(M)]))
        numpyro.sample("M", dist.Normal(a1 + b * B1 + k * U, tau), obs=M)
        numpyro.sample("D", dist.Normal(a2 + b * B2 + m * M + k * U, sigma), obs=D)

    chains = {"num_warmup": 500, "num_samples": 1000, "num_chains": 4, "progress_bar": False}
    sampler = numpyro.infer.MCMC(numpyro.infer.NUTS(model), **chains)
    sampler.run(jax.random.key(0), **{name: frame[name].to_numpy() for name in frame})
    return np.asarray(sampler.get_samples(group_by_chain=True)["slopes"][:, :, 3])


def timed(fit, frame):
    import numpyro

    numpyro.set_host_device_count(4)  # so that the peer's chains use every core
    start = time.perf_counter()
    draws = fit(frame)
    return time.perf_counter() - start, float(numpyro.diagnostics.effective_sample_size(draws))


def slowest_question(seed):
    rng = np.random.default_rng(seed)
    arrows = [(a, b, rng.random()) for b in range(100) for a in range(b)]
    text = " ".join(f"V{a} {'->' if u > 0.006 else '<->'} V{b}" for a, b, u in arrows if u < 0.07)
    dag = Dag.parse(f"V50 -> V99 {text}")
    questions = [
        "adjustment_sets",
        "optimal_adjustment_set",
        "instruments",
        "front_door_sets",
        "identify",
    ]
    times = {name: best_of(1, getattr(dag, name), "V50", "V99")[0] for name in questions}
    times["independencies"] = best_of(1, dag.independencies)[0]
    return max((seconds, name) for name, seconds in times.items())


if __name__ == "__main__":
    for rows in (1000, 20_000):
        frame = FAMILIES.sample(rows, int(time.time()))
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
            runs = [pool.submit(timed, fit, frame).result() for fit in (ours, by_rows)]
        shown = " | ".join(f"{effective:,.0f} in {seconds:.3g} s" for seconds, effective in runs)
        rates = [effective / seconds for seconds, effective in runs]
        print(f"| {rows:,} rows | {shown} | {rates[0] / rates[1]:,.0f}x |", flush=True)
    with warnings.catch_warnings(action="ignore"):
        print("Slowest question on 20 graphs of 100 nodes:", max(map(slowest_question, range(20))))
