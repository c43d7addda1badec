import numpy as np
from signals import noise

import tapwise as tw
from tapwise.fitting.simulation import Sketch, jacobian_products
from tapwise.structures.state_space.starts import with_poles
from tapwise.structures.state_space.structure import recursion
from tapwise.structures.state_space.system import System


def test_a_sketch_keeps_the_gradient_and_every_direction_of_the_curvature():
    """The first states show in only the first few of these samples."""
    generator, x, d = np.random.default_rng(0), noise((100_000, 1)), noise((100_000, 1), 1)
    system = with_poles(System.blank(1, 3, 1, tw.Spline()), np.array([0.2, 0.5, 0.7]), generator)
    system.matrix[system.output_rows] = generator.normal(size=5)
    structure, found = recursion(system), []
    for sketch in (Sketch(0, 0), Sketch(len(x), structure.weights.size)):
        structure._start_at(np.zeros(3), estimated=True)
        found.append(jacobian_products(structure, x, d, sketch=sketch))
    exact, sketched = found
    assert sketch.fold > 50
    np.testing.assert_allclose(sketched[-1], exact[-1], atol=1e-6)
    strengths, directions = np.linalg.eigh(exact[:-1, :-1])
    kept = strengths > 1e-12 * strengths[-1]  # a change of the states' basis has no effect
    whitening = directions[:, kept] / strengths[kept] ** 0.5
    ratios = np.linalg.eigvalsh(whitening.T @ sketched[:-1, :-1] @ whitening)
    assert 0.7 < ratios.min() < ratios.max() < 1.4
