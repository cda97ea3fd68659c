"""Where the posterior of a compiled model lies, and a first centring of its latent terms."""

from __future__ import annotations

import math
from functools import partial

import numpy as np
from scipy.special import softmax

from bothways.arrays import Floats
from bothways.models.custom.joint import Joint
from bothways.models.custom.model import Model
from bothways.models.custom.peaks import Peak, heights, rough_scales, separate_peaks
from bothways.models.search import NOTABLE_SHARE

_CENTRINGS, _PROBES = 3, 16


def centre_of(model: Model, joint: Joint) -> Floats:
    """The priors' centre, in the coordinates of `joint`."""
    parameters = model.parameters
    centre = np.where(joint.centred, 0.01 * np.cos(np.arange(parameters.size)), parameters.central[0])
    for span in (
        parameters.spans[name] for name in parameters.init if joint.centred[parameters.spans[name]].any()
    ):
        centre[span] = joint.point(parameters.central[0])[span]
    return centre


def located(model: Model, joint: Joint, generator: np.random.Generator) -> tuple[Joint, list[Peak]]:
    """With a first centring, and the modes that hold a notable part of the mass. Every climb is bounded."""
    is_centred = bool(joint.centred.any())
    starts = model.starts(partial(heights, joint.program), generator, centre_of(model, joint), few=is_centred)
    for _ in range(_CENTRINGS * is_centred):
        (peak,) = separate_peaks(joint.program, starts[:1], rounds=0)
        scales = rough_scales(joint.program, peak.point, peak.metric.scales, 3) * joint.centred
        moves = scales * generator.normal(size=(_PROBES // 2, len(scales)))
        probes = peak.point + np.vstack([moves, -moves])
        recentred, (_, start) = joint.recentred(probes, joint.program(probes)[:, 1:], peak.point)
        if math.isfinite(heights(recentred.program, start)):
            joint, starts[0] = recentred, start
    peaks = separate_peaks(joint.program, starts, rounds=2 if is_centred else 5)
    peaks = [peaks[0], *(each for each in peaks[1:] if each.converged)]
    shares = softmax([each.height + each.metric.log_volume for each in peaks])
    return joint, [peaks[index] for index in np.argsort(-shares) if shares[index] > NOTABLE_SHARE]
