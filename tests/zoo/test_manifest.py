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
