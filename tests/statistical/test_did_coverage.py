"""A quick form of benchmarks/calibration_did.py."""

import numpy as np

from causalgrid.config.did import Did
from causalgrid.estimators.did.estimate import estimate_by
from causalgrid.estimators.did.sample import sample_of
from causalgrid.parallel.threads import one_blas_thread
from causalgrid.simulate.rollouts import simulate_rollout


def test_default_errors_cover_on_a_smooth_map_where_those_by_cell_do_not():
    found = []
    for seed in range(200):
        panel = simulate_rollout(seed, 0.5, 18, 6, noise_reach=1.5, adoption_reach=1.5)
        for cluster in ([], ["cell"])[: 2 if seed < 50 else 1]:
            analysis = Did(kind="did", treatment="treated", outcome="outcome", cluster=cluster)
            with one_blas_thread():
                fit = estimate_by(
                    "callaway_santanna", sample_of(panel, analysis), with_events=False
                )
            found.append((len(cluster), abs(fit.effect - 0.5), fit.ci[1] - fit.effect))
    is_by_cell, errors, half = np.transpose(found)
    by_cell = is_by_cell == 1
    assert np.mean((errors < half)[~by_cell]) >= 0.92
    assert np.mean((errors < half)[by_cell]) < 0.8
    assert np.median(half[~by_cell]) < 1.4 * 1.96 * np.sqrt(np.mean(errors[~by_cell] ** 2))
