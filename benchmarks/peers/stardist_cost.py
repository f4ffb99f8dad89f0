"""StarDist's H&E network, with random weights, and its instance step on ideal maps.

With a second argument, `openvino`, it is at its best: at 0.5 µm/px, and through OpenVINO.
"""

import sys

import numpy as np
import tensorflow as tf
from patches import SIDE_PX, cpu_seconds, patches, report
from stardist import edt_prob, non_maximum_suppression, polygons_to_label, star_dist
from stardist.models import Config2D, StarDist2D

GRID, RAYS = (2, 2), 32


def instances(probability, distances, shape):
    points, scores, rays = non_maximum_suppression(
        distances, probability, grid=GRID, prob_thresh=0.692, nms_thresh=0.3
    )
    return polygons_to_label(rays, points, prob=scores, shape=shape)


tf.config.threading.set_intra_op_parallelism_threads(1)
tf.config.threading.set_inter_op_parallelism_threads(1)
model = StarDist2D(Config2D(n_channel_in=3, n_rays=RAYS, grid=GRID), basedir=None)
network, step = tf.function(model.keras_model), 1
if sys.argv[2:] == ["openvino"]:
    import openvino

    step, shape = 2, [1, SIDE_PX // 2, SIDE_PX // 2, 3]
    traced = tf.function(model.keras_model, input_signature=[tf.TensorSpec(shape)])
    converted = openvino.convert_model(traced.get_concrete_function())
    settings = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"}
    network = openvino.Core().compile_model(converted, "CPU", settings)
costs = []
for patch in patches():
    rgb, labels = (np.ascontiguousarray(each[::step, ::step]) for each in patch)
    ideal = edt_prob(labels)[::2, ::2], star_dist(labels, RAYS, grid=GRID)
    network_s = cpu_seconds(network, rgb[None].astype(np.float32) / 255)
    costs.append(network_s + cpu_seconds(instances, *ideal, labels.shape))
report(costs)
