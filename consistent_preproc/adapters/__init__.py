"""From a bundle's tensor to a converted file's inputs, and from that file's outputs back to the recorded ones."""

from .image_input import ImageInput
from .inputs import ModelInputs
from .model import AdaptedModel
from .other_inputs import OtherInput, other_inputs_from
from .reading import Reading

__all__ = ["AdaptedModel", "ImageInput", "ModelInputs", "OtherInput", "Reading", "other_inputs_from"]
