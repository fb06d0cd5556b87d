"""2D classification: rotation invariants, then multi-reference alignment.

Section and equation numbers in this package refer to Bai and Huang, "Non-uniform Fourier transform
based image classification in single-particle Cryo-EM".
"""

from jaxem.classify.averages import average_classes, solve_class
from jaxem.classify.clusters import Clusters, elbow, elbow_sharpness, kmeans, squared_distances
from jaxem.classify.driver import Callback, Method, check_classes, classify
from jaxem.classify.features import (
    Features,
    amplitude_features,
    best_lag,
    harmonic_features,
    inplane_angle_deg,
    masked_nudft,
)
from jaxem.classify.invariants import Assignment, Invariants, cluster_invariants
from jaxem.classify.iteration import Info, step
from jaxem.classify.pca import (
    Components,
    image_components,
    principal_components,
    whitened_components,
)
from jaxem.classify.quality import class_quality, class_resolutions_A
from jaxem.classify.result import Classification
from jaxem.classify.schedule import Stage, default_schedule
from jaxem.classify.state import State, init
from jaxem.classify.transitions import begin_stage, reseed, set_aside

__all__ = [
    "Assignment",
    "Callback",
    "Classification",
    "Clusters",
    "Components",
    "Features",
    "Info",
    "Invariants",
    "Method",
    "Stage",
    "State",
    "amplitude_features",
    "average_classes",
    "begin_stage",
    "best_lag",
    "check_classes",
    "class_quality",
    "class_resolutions_A",
    "classify",
    "cluster_invariants",
    "default_schedule",
    "elbow",
    "elbow_sharpness",
    "harmonic_features",
    "image_components",
    "init",
    "inplane_angle_deg",
    "kmeans",
    "masked_nudft",
    "principal_components",
    "reseed",
    "set_aside",
    "solve_class",
    "squared_distances",
    "step",
    "whitened_components",
]
