import numpy as np
import pytest
from scipy import stats

from fastreg.kernels import draws, streams
from fastreg.scenarios.streams import Streams, Use, ziggurat

pytestmark = pytest.mark.usefixtures("backend")


def splitmix(state):
    """SplitMix64 in Python's unbounded integers."""
    while True:
        z = state = (state + 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        yield z ^ z >> 31


def outputs(seed, count):
    return [value for value, _ in zip(splitmix(seed), range(count))]


def test_the_generator_gives_the_published_splitmix64_outputs():
    published = [6457827717110365317, 3203168211198807973, 9817491932198370423, 4593380528125082431]
    assert [streams.random_bits(np.uint64(1234567), i) for i in range(4)] == published
    assert streams.random_bits(np.uint64(0), 0) == 0xE220A8397B1DCDAF


@pytest.mark.parametrize("seed", [0, 2**63, 2**64 - 1])
def test_bits_and_bounded_integers_match_exact_arithmetic(seed):
    expected = outputs(seed, 50)
    assert [streams.random_bits(np.uint64(seed), i) for i in range(50)] == expected
    below = [streams.random_below(np.uint64(seed), i, 2**32 - 1) for i in range(50)]
    assert below == [(bits >> 32) * (2**32 - 1) >> 32 for bits in expected]


def test_runs_are_dealt_by_an_inside_out_shuffle():
    bits, expected = outputs(outputs(7, 1)[0], 40)[10:], []
    for run in range(6):
        hand = []
        for i in range(5):
            j = (bits[5 * run + i] >> 32) * (i + 1) >> 32
            hand.append(hand[j] if j < i else i)
            hand[j] = i
        expected += hand
    labels = np.zeros(30, np.int64)
    streams.deal_runs(7, 2, 5, labels)
    assert labels.tolist() == expected


def test_uniforms_come_from_the_stream_of_their_seed_and_replicate():
    keys = outputs(outputs(outputs(11, 1)[0], 1)[0], 5)[3:]
    expected = [[((bits >> 12) + 0.5) / 2**52 for bits in outputs(key, 6)[2:]] for key in keys]
    assert Streams(11, 3, 2).uniform(Use.DESIGN, range(2, 6)).tolist() == expected


def test_the_ziggurat_has_layers_of_equal_area():
    edges = ziggurat()
    heights = np.exp(-(edges**2) / 2)
    np.testing.assert_allclose(edges[1:-1] * np.diff(heights[1:]), edges[0] * heights[1], rtol=1e-9)


def test_normals_are_normal_out_to_the_tails():
    x = Streams(0, 0, 4).normal(Use.DESIGN, range(10**6), 1).ravel()
    edges = np.r_[-np.inf, -4.4, -4, np.linspace(-3.7, 3.7, 149), 4, 4.4, np.inf]
    assert stats.chisquare(np.histogram(x, edges)[0], len(x) * np.diff(stats.norm.cdf(edges))).pvalue > 1e-3


def test_replicates_and_uses_are_uncorrelated():
    run = Streams(0, 0, 20)
    x = np.vstack([run.normal(Use.DESIGN, range(20_000), 1)[..., 0], run.noise(range(20_000), None)])
    assert np.abs(np.corrcoef(x) - np.eye(40)).max() < 4.5 / np.sqrt(20_000)


@pytest.mark.parametrize("df", [2.1, 5.0])
def test_heavy_noise_is_students_t_with_variance_one(df):
    x = Streams(1, 0, 1).noise(range(50_000), df)[0]
    assert stats.kstest(x, stats.t(df, scale=np.sqrt((df - 2) / df)).cdf).pvalue > 1e-3


@pytest.mark.parametrize("count", [5, 10**9])
def test_bartlett_factors_have_chi_square_diagonals(count):
    factors = Streams(2, 0, 20_000).bartlett(np.array([count]), 3)
    for i in range(3):
        assert stats.kstest(factors[:, i, i] ** 2, stats.chi2(count - 1 - i).cdf).pvalue > 1e-3
    assert stats.kstest(factors[:, 3].ravel() * np.sqrt(count), "norm").pvalue > 1e-3


def test_draws_do_not_depend_on_how_they_are_cut():
    whole = Streams(3, 0, 6)
    np.testing.assert_array_equal(
        whole.noise(range(900), 4.0)[4:, 300:], Streams(3, 4, 2).noise(range(300, 900), 4.0)
    )


@pytest.mark.parametrize("rho", [0.0, -0.6, 0.9])
def test_the_autoregression_is_the_cholesky_factor(rho):
    factor = np.linalg.cholesky(rho ** np.abs(np.subtract.outer(range(6), range(6))))
    plain, transposed = np.eye(6), np.eye(6)
    draws.autoregress(rho, 6, plain)
    draws.autoregress_transposed(rho, transposed)
    np.testing.assert_allclose([plain.T, transposed], [factor, factor], atol=1e-14)
