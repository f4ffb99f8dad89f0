"""StarDist's H&E network, with random weights, and its instance step on ideal maps."""

import numpy as np
import tensorflow as tf
from patches import cpu_seconds, patches, report
from stardist import edt_prob, non_maximum_suppression, polygons_to_label, star_dist
from stardist.models import Config2D, StarDist2D

MPP, GRID, RAYS = 0.25, (2, 2), 32


def instances(probability, distances, shape):
    points, scores, rays = non_maximum_suppression(
        distances, probability, grid=GRID, prob_thresh=0.692, nms_thresh=0.3
    )
    return polygons_to_label(rays, points, prob=scores, shape=shape)


tf.config.threading.set_intra_op_parallelism_threads(1)
tf.config.threading.set_inter_op_parallelism_threads(1)
model = StarDist2D(Config2D(n_channel_in=3, n_rays=RAYS, grid=GRID), basedir=None)
network = tf.function(model.keras_model)
costs = []
for rgb, labels in patches():
    ideal = edt_prob(labels)[::2, ::2], star_dist(labels, RAYS, grid=GRID)
    network_s = cpu_seconds(network, rgb[None].astype(np.float32) / 255)
    costs.append(network_s + cpu_seconds(instances, *ideal, labels.shape))
report(costs)
