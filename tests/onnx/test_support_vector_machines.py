"""The support vector machines of ai.onnx.ml, against onnxruntime."""

import numpy as np
import pytest
from harness import check_model, infer_outputs, normal, refusal
from onnx import helper

KERNELS = ["LINEAR", "POLY", "RBF", "SIGMOID"]
FEEDS = [{"x": normal(40, 3)}, {"x": normal(1, 3)}]


def machine(node, **attributes):
    model = infer_outputs("float[n,3] x", node.replace("@", "ai.onnx.ml."))
    model.graph.node[0].attribute.extend(
        helper.make_attribute(name, value.ravel().tolist() if isinstance(value, np.ndarray) else value)
        for name, value in attributes.items()
    )
    return model


def kernel(name, count):
    return {"kernel_type": name, "kernel_params": [0.3, -0.2, 3.0], "support_vectors": normal(count, 3)}


def classifier(name, counts, has_probabilities, **attributes):
    duels = len(counts) * (len(counts) - 1) // 2
    if has_probabilities:
        attributes |= {"prob_a": -abs(normal(duels, scale=2)), "prob_b": normal(duels, scale=0.2)}
    return machine(
        "y, y1 = @SVMClassifier(x)",
        **kernel(name, sum(counts)),
        **attributes,
        classlabels_ints=[7, 3, 5, -1][: len(counts)],
        vectors_per_class=counts,
        coefficients=normal(len(counts) - 1, sum(counts)),
        rho=normal(duels, scale=0.3),
    )


@pytest.mark.parametrize(("name", "one_class"), [*((name, 0) for name in KERNELS), ("RBF", 1)])
def test_regressor(name, one_class, tmp_path):
    attributes = {"n_supports": 6, "coefficients": normal(6), "rho": [0.2], "one_class": one_class}
    model = machine("y = @SVMRegressor(x)", **kernel(name, 6), **attributes, post_transform="NONE")
    check_model(model, tmp_path, *FEEDS)


def test_regressor_with_no_support_vectors(tmp_path):
    model = machine("y = @SVMRegressor(x)", coefficients=normal(3), rho=[0.2], kernel_params=[0.0] * 3)
    check_model(model, tmp_path, *FEEDS)


@pytest.mark.parametrize("has_probabilities", [False, True])
@pytest.mark.parametrize(
    ("name", "counts"),
    [("RBF", [3, 4]), ("POLY", [2, 3, 1]), ("LINEAR", [3, 0, 2]), ("SIGMOID", [2, 1, 4, 3])],
)
def test_classifier(name, counts, has_probabilities, tmp_path):
    check_model(classifier(name, counts, has_probabilities), tmp_path, *FEEDS)


@pytest.mark.parametrize(("transform", "has_probabilities"), [("SOFTMAX", False), ("LOGISTIC", True)])
def test_transformed_scores(transform, has_probabilities, tmp_path):
    check_model(classifier("RBF", [2, 3, 2], has_probabilities, post_transform=transform), tmp_path, *FEEDS)


def test_a_transform_of_a_lone_score_is_refused(tmp_path):
    model = classifier("RBF", [2, 3], False, post_transform="LOGISTIC")
    assert "only the post_transform NONE" in refusal(model, tmp_path)
