"""docs/getting-started.md, from the export in PyTorch on."""

from manual import follow_getting_started


def test_the_cat_is_recognised(tmp_path):
    printed = follow_getting_started(tmp_path, export=True)
    assert "logits: matches" in printed
    assert "class 285 (Egyptian cat), logit 2.69" in printed
    assert "class 285, logit 2.69" in printed
