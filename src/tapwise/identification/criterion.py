"""The one criterion by which models are grown, chosen and weighted: their error on a fold that they did not see.

A short fold may miss what a model gets wrong, so the error over the whole record counts as much. Errors that are alike
tell less than their number suggests, so where they are, their innovations under a model of the disturbance count too.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import nnls

from tapwise.engine.arrays import Array, real_view
from tapwise.fitting.disturbance import Disturbance, correlation_time
from tapwise.identification.folds import Folds
from tapwise.identification.members.base import Member

# With so many independent samples, the error as it is counts as much as its innovations. Under a controller it is
# biased, and never counts.
EVEN_AT = 300
ROUNDING = 1e-10  # of the target's size


class Criterion:
    """For the members that were fitted without one fold, on the samples that all of them predict."""

    def __init__(self, members: Sequence[Member], folds: Folds, fold: int, closed_loop: bool = False) -> None:
        errors = np.array([real_view(folds.d - member.response) for member in members])
        known = ~np.isnan(errors).any(0) & (folds.blocks >= 0)[:, None]
        self.blocks = np.where(folds.held_out(fold), folds.blocks, -1)
        floor = ROUNDING**2 * np.nansum(real_view(folds.d) ** 2, axis=0) + 1e-300
        errors[:, ~known] = 0
        sizes = np.log(np.sum(errors**2, axis=1) + floor).sum(1)
        best = min(range(len(members)), key=lambda k: (closed_loop and not members[k].models_disturbance, sizes[k]))
        disturbance = Disturbance.fitted(np.where(known, errors[best], np.nan), folds.edges)
        independent = known.sum(0).mean() / correlation_time(errors[best], known)
        plain = 0.0 if closed_loop else independent / (independent + EVEN_AT)
        whitening = disturbance.whitening(known, folds.edges)
        parts = []
        for share, part in ((plain, errors), (1 - plain, np.array([whitening.innovations(e) for e in errors]))):
            least = np.sum(part**2, axis=1).min(0) + floor  # each target counts by its own noise
            parts.append(part * np.sqrt(share / least / len(least)))
        self.errors = np.concatenate(parts, axis=2)  # (members, samples, twice the targets)
        self.whole = _products(self.errors) + ROUNDING

    def products(self, blocks: Array | None = None) -> Array:
        """G, where the criterion for a weighted sum w of the members is w'Gw. It may use only some held-out blocks."""
        chosen = self.blocks >= 0 if blocks is None else np.isin(self.blocks, blocks)
        return self.whole + _products(self.errors[:, chosen]) * len(chosen) / max(chosen.sum(), 1)

    def losses(self) -> Array:
        return self.products().diagonal()

    def shares(self, blocks: Array | None = None) -> Array:
        """Of the members in their best weighted average (stacking)."""
        return best_shares(self.products(blocks))


def _products(errors: Array) -> Array:
    flat = errors.reshape(len(errors), -1)
    return flat @ flat.T


def best_shares(products: Array) -> Array:
    """The w that minimises w' products w, among those that are not negative and sum to one."""
    scales = np.sqrt((products.diagonal().min() + 1e-300) / (products.diagonal() + 1e-300))
    scaled = products * np.outer(scales, scales) / (products.diagonal().min() + 1e-300)
    root = np.linalg.cholesky(scaled + 1e-8 * np.eye(len(scaled))).T
    shares = scales * nnls(np.vstack([root, scales]), np.eye(len(root) + 1)[-1], maxiter=100 * len(root))[0]
    return shares / shares.sum()
