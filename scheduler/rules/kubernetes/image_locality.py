"""Prefers nodes that have the pod's images, discounted when few do, so that they are not swamped."""

import numpy as np

from scheduler.cache.columns import Mask
from scheduler.rules.rule import MAX_SCORE, Attempt, Score, Scores

_TOO_SMALL_TO_MATTER = 23 * 2**20
_FULL_SCORE_PER_CONTAINER = 1000 * 2**20


def scores(attempt: Attempt, _: Mask) -> Scores:
    nodes, images = attempt.cluster.nodes, attempt.pod.shape.images
    holders = [nodes.images[image].by_slot for image in images if image in nodes.images]
    if not holders:
        return 0

    def build() -> Scores:
        present = np.zeros(nodes.slots.size)
        for sizes in holders:
            present[list(sizes)] += np.trunc(np.array(list(sizes.values())) * (len(sizes) / len(nodes)))
        low, high = _TOO_SMALL_TO_MATTER, _FULL_SCORE_PER_CONTAINER * len(images)
        return MAX_SCORE * (present.clip(low, high).astype(np.int64) - low) // (high - low)

    return nodes.image_memo.get(images, build)


SCORE = Score("ImageLocality", scores, 1)
