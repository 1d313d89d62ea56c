"""The numeric operators of ai.onnx.ml, against onnxruntime."""

import numpy as np
import onnx
import pytest
from harness import (
    TARGETS,
    assert_same,
    check_model,
    convert,
    infer_outputs,
    kiln,
    normal,
    refusal,
    run_bundle,
    run_onnxruntime,
)
from onnx import helper, numpy_helper

ROWS = np.round(normal(40, 3) * 2) / 2
WITH_GAPS = np.where(normal(40, 3, scale=2) > 2, np.nan, ROWS).astype(np.float32)
LINEAR = "coefficients=[1.0,-0.5,0.3,0.2,0.1,2.0], intercepts=[0.1,-0.3]"
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]


@pytest.mark.parametrize(
    "body",
    [
        "y = @Scaler<offset=[0.5,-1.0,0.0], scale=[2.0,0.25,3.0]>(x)  y1 = @Scaler<offset=[1.0], scale=[3.0]>(whole)",
        'y = @Normalizer<norm="MAX">(x)  y1 = @Normalizer<norm="L1">(x)  y2 = @Normalizer<norm="L2">(whole)',
        "y = @Binarizer<threshold=0.5>(x)",
        "y = @Imputer<imputed_value_floats=[7.0,8.0,9.0], replaced_value_float=nan>(gaps)",
        "y = @Imputer<imputed_value_int64s=[7], replaced_value_int64=-1>(whole)",
        "y = @ArrayFeatureExtractor(x, columns)",
        "y = @FeatureVectorizer<inputdimensions=[2,4]>(x, x)",
        "y = @OneHotEncoder<cats_int64s=[1,-1,0]>(whole)",
        "y = @LabelEncoder<keys_int64s=[1,-1], values_floats=[0.5,2.0], default_float=9.0>(whole)",
        "y = @LabelEncoder<keys_floats=[0.5,0.0], values_int64s=[4,5]>(x)",
        f"y = @LinearRegressor<{LINEAR}, targets=2>(x)",
        'y = @LinearRegressor<coefficients=[0.03,0.02,-0.04], intercepts=[0.3], post_transform="PROBIT">(x)',
        *(
            f'y, y1 = @LinearClassifier<{LINEAR}, classlabels_ints=[7,3], post_transform="{name}">(x)'
            for name in TRANSFORMS
        ),
        *(
            f'y, y1 = @LinearClassifier<coefficients=[1.0,-0.5,0.3], intercepts=[0.01], classlabels_ints=[7,3], post_transform="{name}">(x)'
            for name in TRANSFORMS[:3]
        ),
    ],
    ids=lambda body: body.split("@")[1].split("<")[0].split("(")[0],
)
def test_operator(body, tmp_path):
    inputs = "float[n,3] x, float[n,3] gaps, int64[n,3] whole"
    model = infer_outputs(inputs, body.replace("@", "ai.onnx.ml."), columns=[[2], [0]])
    export, _ = check_model(
        model, tmp_path, {"x": ROWS, "gaps": WITH_GAPS, "whole": np.int64(ROWS)}, atol=1e-4
    )
    assert [entry.domain for entry in onnx.load(export).opset_import] == [""]


def random_forest(prefix, targets, low=-1.0):
    """Five uneven trees with every kind of comparison. Features often equal their thresholds."""
    random = np.random.default_rng(len(targets))
    nodes, votes = [], []

    def grow(tree, depth):
        node = {"treeids": tree, "nodeids": sum(other["treeids"] == tree for other in nodes), "modes": "LEAF"}
        node |= {
            "featureids": 0,
            "values": 0.0,
            "truenodeids": 0,
            "falsenodeids": 0,
            "missing_value_tracks_true": 0,
        }
        nodes.append(node)
        if depth == 0 or (depth < 4 and random.random() < 0.25):
            leaf = {"treeids": tree, "nodeids": node["nodeids"]}
            votes.extend(leaf | {"ids": target, "weights": random.uniform(low, 0.25)} for target in targets)
        else:
            node["modes"] = "BRANCH_" + random.choice(["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"])
            node["featureids"], node["values"] = int(random.integers(3)), random.integers(-2, 3) / 2
            node["missing_value_tracks_true"] = int(random.integers(2))
            node["truenodeids"] = grow(tree, depth - 1)
            node["falsenodeids"] = grow(tree, depth - 1)
        return node["nodeids"]

    for tree, depth in enumerate([4, 0, 5, 2, 4]):
        grow(tree, depth)
    return {f"nodes_{key}": [node[key] for node in nodes] for key in nodes[0]} | {
        f"{prefix}_{key}": [vote[key] for vote in votes] for key in votes[0]
    }


def model_of(kind, outputs, version=3, **attributes):
    model = infer_outputs("float[n,3] x", f"{', '.join(outputs)} = ai.onnx.ml.{kind}(x)")
    model.graph.node[0].CopyFrom(helper.make_node(kind, ["x"], outputs, domain="ai.onnx.ml", **attributes))
    model.opset_import[1].version = version
    return model


@pytest.mark.parametrize("aggregation", ["SUM", "AVERAGE", "MIN", "MAX"])
def test_tree_regressor(aggregation, tmp_path):
    # Target 1 gets no vote. It has no base value either, since onnxruntime would drop that.
    attributes = random_forest("target", [0, 2]) | {"n_targets": 3, "base_values": [1.0, 0.0, 3.0]}
    model = model_of("TreeEnsembleRegressor", ["y"], aggregate_function=aggregation, **attributes)
    check_model(model, tmp_path, {"x": WITH_GAPS}, {"x": ROWS[:1]})


@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC", "SOFTMAX"])
@pytest.mark.parametrize(
    ("targets", "low", "labels", "base"),
    [
        ([0, 1, 2], -1, [4, 2, 9], [0.1, 0.0, 0.2]),
        ([0], 0, [5, 9], None),
        ([0], -0.3, [5, 9], [0.1]),
        ([1], 0, [5, 9], None),
    ],
)
def test_tree_classifier(targets, low, labels, base, transform, tmp_path):
    attributes = random_forest("class", targets, low) | {"classlabels_int64s": labels, "base_values": base}
    model = model_of("TreeEnsembleClassifier", ["y", "y1"], post_transform=transform, **attributes)
    check_model(model, tmp_path, {"x": WITH_GAPS}, targets=TARGETS[:1])


@pytest.mark.parametrize("labels", [[5, 9], [5, 9, 2]])
def test_the_first_class_wins_a_tie_of_votes(labels, tmp_path):
    order = np.random.default_rng(1).permutation(100) % 2
    ids, weights = ([0] * 100, order * 0.01) if len(labels) == 2 else (order.tolist(), [0.01] * 100)
    zeros, trees = [0] * 100, list(range(100))
    nodes = {f"nodes_{key}": zeros for key in ("nodeids", "featureids", "truenodeids", "falsenodeids")}
    model = model_of(
        "TreeEnsembleClassifier", ["y", "y1"], **nodes, nodes_treeids=trees, nodes_modes=["LEAF"] * 100, nodes_values=[0.0] * 100,
        class_treeids=trees, class_nodeids=zeros, class_ids=ids, class_weights=list(weights), classlabels_int64s=labels,
    )  # fmt: skip
    check_model(model, tmp_path, {"x": ROWS[:2]})


def test_tree_ensemble_with_a_set_of_members(tmp_path):
    tensors = {
        "nodes_modes": np.uint8([0, 6, 6]), "nodes_splits": np.float32([0, 0, 0]), "leaf_weights": np.float32([1, 2, 4, 8]),
        "membership_values": np.float32([0, 2, 1, np.nan, 0, np.nan]),
    }  # fmt: skip
    model = model_of(
        "TreeEnsemble", ["y"], 5, n_targets=2, tree_roots=[0], nodes_featureids=[0, 1, 2], leaf_targetids=[0, 1, 0, 1],
        nodes_truenodeids=[1, 0, 2], nodes_trueleafs=[0, 1, 1], nodes_falsenodeids=[2, 1, 3], nodes_falseleafs=[0, 1, 1],
        **{name: numpy_helper.from_array(value) for name, value in tensors.items()},
    )  # fmt: skip
    check_model(model, tmp_path, {"x": np.round(WITH_GAPS)})


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("nodes_truenodeids", 0, "cycle"),
        ("nodes_truenodeids", 999, "no node 999"),
        ("nodes_featureids", 3, "shape"),
    ],
)
def test_a_broken_tree_is_an_error(name, value, message, tmp_path):
    attributes = random_forest("target", [0])
    attributes[name][0] = value
    assert message in refusal(model_of("TreeEnsembleRegressor", ["y"], n_targets=1, **attributes), tmp_path)


def test_a_final_zipmap_becomes_a_tensor_with_one_notice(tmp_path):
    body = f"y, p = @LinearClassifier<{LINEAR}, classlabels_ints=[7,3]>(x)  y1 = @ZipMap<classlabels_int64s=[7,3]>(p)"
    model = infer_outputs("float[n,3] x", body.replace("@", "ai.onnx.ml."))
    labels, maps = run_onnxruntime(model, {"x": ROWS})
    _, bundle = convert(model, tmp_path)
    assert_same(run_bundle(bundle, {"x": ROWS}), [labels, np.float32([[row[7], row[3]] for row in maps])])
    assert kiln("-i", tmp_path / "source.onnx", "--output_dir", tmp_path).err.count("ZipMap") == 1
