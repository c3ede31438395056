import pytest


@pytest.fixture(scope="session")
def redness_file(tmp_path_factory):
    """The exported file of a model that calls a face live if it is redder than it is blue."""
    from lightning_fas.inference.export import export
    from tests.lightning_fas.small_models import redness

    export(redness(), file := tmp_path_factory.mktemp("redness") / "model.onnx")
    return file
