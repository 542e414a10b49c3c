import pytest

from yolocl.errors import ModelError
from yolocl.formats.darknet.cfg import read_cfg
from yolocl.graph.cost import parameter_count
from yolocl.zoo.manifest import zoo_model, zoo_models


@pytest.mark.parametrize("model", zoo_models().values(), ids=zoo_models())
def test_size_and_classes_agree_with_the_cfg(model):
    network = read_cfg(model.cfg).network
    assert model.size - 4 * sum(parameter_count(network, layer) for layer in network.layers) in (16, 20)
    assert {head.classes for head in network.heads} == {len(model.names.read_text().splitlines())}


def test_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(ModelError, match="did you mean yolov4-tiny"):
        zoo_model("YOLOv4_tiny")


def test_pjreddies_new_address_comes_before_the_old_one():
    old, new = "https://pjreddie.com/media/files/", "https://data.pjreddie.com/files/"
    hosted = [model for model in zoo_models().values() if old in model.sources]
    assert {model.sources[-2:] for model in hosted} == {(new, old)}
    assert zoo_model("yolov2-tiny-voc").urls[0] == f"{new}yolov2-tiny-voc.weights"
